"""Find a trained model's folder, and read what it says about itself. This needs no torch."""

import os
from pathlib import Path
from typing import Any

from simtune.recipe import InputError
from simtune.stored import Home, model_settings, stage_output
from simtune_trainables.models.formats import read_record, reading_model, require
from simtune_trainables.models.settings import Shape
from simtune_trainables.policies.settings import POLICIES

MODEL_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
_FRAME = (
    "languages",
    "units",
    "source_head",
    "source_tail",
    "decoder_start",
    "target_head",
    "target_tail",
)


def locate_model(model: str | os.PathLike[str], home: Home) -> Path:
    """The folder of a model, given that folder or its id in the store."""
    folder = Path(model) if Path(model).is_dir() else stage_output(os.fspath(model), home)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a model; give a model's id, or a folder from `export`")
    return folder


def read_description(folder: Path) -> dict[str, Any]:
    """It has `huggingface`, or else every key of `model` and `policy`."""
    description = read_record(folder / MODEL_FILE)
    with reading_model(folder):
        if "huggingface" in description:
            require(description["huggingface"], _FRAME)
            return description
        require(description["model"], Shape.model_fields)
        if (policy := description["policy"])["type"] in POLICIES:
            require(policy, POLICIES[policy["type"]][0].model_fields)
    return description


def marker_of(folder: Path) -> str | None:
    """The mark between the pieces of a model that expects its text already split."""
    if "huggingface" in read_description(folder):
        return None
    with reading_model(folder):
        marker: str | None = read_record(folder / "vocabulary" / "vocabulary.json")["marker"]
    return marker


def languages_of(model: str, home: Home) -> list[str] | None:
    """What a model translates from and into, as its folder or its sweep says."""
    description = read_description(locate_model(model, home))
    languages: list[str] | None = description.get("huggingface", description).get("languages")
    if languages is None and not Path(model).is_dir() and (settings := model_settings(model, home)):
        return [settings["data"]["source"], settings["data"]["target"]]
    return languages
