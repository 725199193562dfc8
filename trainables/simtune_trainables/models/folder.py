"""Find a trained model's folder, and read what it says about itself. This needs no torch."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune._shared import marked
from simtune.recipe import InputError
from simtune.stored import Home, find_model, stage_input, stage_output
from simtune_trainables.data.vocabulary import FOLDER
from simtune_trainables.formats import MODEL_FILE, USAGE_FILE, read_record, reading_model, require
from simtune_trainables.models.kinds import KINDS
from simtune_trainables.policies.settings import POLICIES, PolicySettings, read_policy

ON_BASE = "on_base"
CARD_FILE, CARD_MARK = "README.md", "<!-- Written by simtune export. -->"
HIDDEN = ".simtune-"
"""Begins the names of drafts, and of the list of what was written."""
Inputs = Callable[[str], Path | None]


def locate_model(model: str | os.PathLike[str], home: Home) -> Path:
    """The folder of a model, given that folder or its id in the store."""
    folder = Path(model) if Path(model).is_dir() else stage_output(os.fspath(model), home)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a model; give a model's id, or a folder from `export`")
    return folder


def _is_aside(file: Path) -> bool:
    """What `export` adds to a model stays out of keys. A README of the user's was always in."""
    if file.name == CARD_FILE:
        return marked(CARD_MARK)(file)
    return file.name == USAGE_FILE or file.name.startswith(HIDDEN)


@dataclass(frozen=True)
class Description:
    folder: Path
    record: dict[str, Any]
    kind: str
    base: "Description | None" = None
    """The model that it holds only the changes to: an adapter, or just another policy."""

    @staticmethod
    def open(folder: Path, inputs: Inputs = lambda name: None) -> "Description":
        """`inputs` gives its `base`, that one's as `base.base`, and so on. Else they are within."""
        record = read_record(folder / MODEL_FILE)
        if record.get(ON_BASE):
            if not (found := inputs("base") or folder / "base").is_dir():
                raise InputError(
                    f"{folder} holds only the changes to another model; give this model's id, or a "
                    "folder from `simtune export`"
                )
            base = Description.open(found, lambda name: inputs(f"base.{name}"))
            return Description(folder, record, base.kind, base)
        with reading_model(folder):
            kind = next((kind for kind in KINDS if kind in record), "model")
            require(record, [kind, "policy"] if kind == "model" else [])
        return Description(folder, record, kind)

    @staticmethod
    def of_named(model: str | os.PathLike[str], home: Home) -> "Description":
        """Of a user's folder or id."""
        if Path(model).is_dir():
            return Description.open(locate_model(model, home))
        name = os.fspath(model)
        return Description.open(locate_model(name, home), lambda n: stage_input(name, n, home))

    @staticmethod
    def of_input(inputs: Mapping[str, Path], name: str) -> "Description":
        return Description.open(inputs[name], lambda base: inputs.get(f"{name}.{base}"))

    @property
    def root(self) -> "Description":
        """The one that has the network and the vocabulary."""
        return self.base.root if self.base else self

    @property
    def section(self) -> dict[str, Any]:
        return dict(self.root.record[self.kind])

    @property
    def has_adapter(self) -> bool:
        return bool(self.record.get("adapter"))

    def files(self) -> dict[str, Path]:
        """By their names in one folder that has all that it needs."""
        own = (f for f in sorted(self.folder.rglob("*")) if f.is_file() and not _is_aside(f))
        below = self.base.files() if self.base else {}
        named = {file.relative_to(self.folder).as_posix(): file for file in own}
        return named | {f"base/{name}": file for name, file in below.items()}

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
        if not (vocabulary := self.root.folder / FOLDER).exists():
            return None
        with reading_model(self.folder):
            marker: str | None = read_record(vocabulary / "vocabulary.json")["marker"]
        return marker


def languages_of(model: str, home: Home) -> list[str] | None:
    """What a model translates from and into, as its folder or its sweep says."""
    described = Description.of_named(model, home)
    languages: list[str] | None = (described.record | described.section).get("languages")
    if languages is None and not Path(model).is_dir() and (found := find_model(model, home)):
        return [found[1].settings["data"][side] for side in ("source", "target")]
    return languages
