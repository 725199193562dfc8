"""Find a trained model's folder, and read what it says about itself. This needs no torch."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from simtune.recipe import InputError
from simtune.stored import Home, model_settings, stage_output

FORMAT = 1
MODEL_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


def locate_model(model: str | os.PathLike[str], home: Home) -> Path:
    """The folder of a model, given that folder or its id in the store."""
    folder = Path(model) if Path(model).is_dir() else stage_output(os.fspath(model), home)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a model; give a model's id, or a folder from `export`")
    return folder


@contextlib.contextmanager
def reading_model(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, SafetensorError) as error:
        said = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(
            f"{folder} is not a whole model ({said}); copy or export it again"
        ) from None


def read_description(folder: Path) -> dict[str, Any]:
    with reading_model(folder):
        description: dict[str, Any] = {**json.loads((folder / MODEL_FILE).read_text())}
    if description.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{folder} has model format {description['format']}, and this simtune reads up to "
            f"{FORMAT}; upgrade simtune"
        )
    return description


def marker_of(folder: Path) -> str | None:
    """The mark between the pieces of a model that expects its text already split."""
    file = folder / "vocabulary" / "vocabulary.json"
    marker: str | None = json.loads(file.read_text())["marker"] if file.is_file() else None
    return marker


def languages_of(model: str, home: Home) -> list[str] | None:
    """What a model translates from and into, as its folder or its sweep says."""
    description = read_description(locate_model(model, home))
    languages: list[str] | None = description.get("huggingface", description).get("languages")
    if languages is None and not Path(model).is_dir() and (settings := model_settings(model, home)):
        return [settings["data"]["source"], settings["data"]["target"]]
    return languages
