"""Find a trained model's folder, and read what it says about itself. This needs no torch."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.recipe import InputError
from simtune.stored import Home, model_settings, stage_output
from simtune_trainables.data.vocabulary import FOLDER
from simtune_trainables.formats import MODEL_FILE, read_record, reading_model, require
from simtune_trainables.models.kinds import KINDS
from simtune_trainables.policies.settings import POLICIES, PolicySettings, read_policy


def locate_model(model: str | os.PathLike[str], home: Home) -> Path:
    """The folder of a model, given that folder or its id in the store."""
    folder = Path(model) if Path(model).is_dir() else stage_output(os.fspath(model), home)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a model; give a model's id, or a folder from `export`")
    return folder


@dataclass(frozen=True)
class Description:
    folder: Path
    record: dict[str, Any]
    kind: str

    @staticmethod
    def open(folder: Path) -> "Description":
        record = read_record(folder / MODEL_FILE)
        with reading_model(folder):
            kind = next((kind for kind in KINDS if kind in record), "model")
            require(record, [kind, "policy"] if kind == "model" else [])
        return Description(folder, record, kind)

    @property
    def section(self) -> dict[str, Any]:
        return dict(self.record[self.kind])

    @property
    def policy(self) -> PolicySettings:
        """A model that was only imported names none."""
        policy = self.record.get("policy", {"type": "offline"})
        with reading_model(self.folder):
            if policy["type"] in POLICIES:
                require(policy, POLICIES[policy["type"]][0].model_fields)
        try:
            return read_policy(policy)
        except ValueError as error:
            raise InputError(f"{self.folder}: its policy: {error}") from None

    @property
    def marker(self) -> str | None:
        """The mark between the pieces of a model that expects its text already split."""
        if not (self.folder / FOLDER).exists():
            return None
        with reading_model(self.folder):
            marker: str | None = read_record(self.folder / FOLDER / "vocabulary.json")["marker"]
        return marker


def languages_of(model: str, home: Home) -> list[str] | None:
    """What a model translates from and into, as its folder or its sweep says."""
    described = Description.open(locate_model(model, home))
    languages: list[str] | None = (described.record | described.section).get("languages")
    if languages is None and not Path(model).is_dir() and (settings := model_settings(model, home)):
        return [settings["data"]["source"], settings["data"]["target"]]
    return languages
