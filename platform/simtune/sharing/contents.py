"""`bundle.json`: what a bundle's sweep should give, and what it was given by."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from simtune.errors import InputError
from simtune.store.attempts import AttemptRecord
from simtune.store.files import Record
from simtune.store.project import Commit

CONTENTS_FILE, SWEEP_FILE = "bundle.json", "sweep.yaml"
FORMAT = 1


class ExpectedRow(Record):
    split: str
    latency: int | float | None
    metrics: dict[str, float]


class ExpectedModel(Record):
    cell: str
    """In the bundle's sweep."""
    seed: int
    id: str
    content: str
    """The hash of its files, of which the id has only the start."""
    rows: list[ExpectedRow] = Field(min_length=1)


class Contents(Record):
    format: int
    sweep: str
    """The name of the sweep that it was made from."""
    sweep_sha256: str
    git: list[Commit]
    environment: dict[str, list[str]]
    """For each library and each fact of the machine, all that its stages were built with."""
    code: dict[str, str]
    """The key of each `module:Class`."""
    data: dict[str, str]
    """The checksums of the files that its sweep names, by their places in the bundle."""
    inputs: dict[str, str]
    """The names of all files that its stages read, by checksum. Some may be downloaded."""
    stored_models: list[str]
    """The ids of those that its sweep starts from, which the store must have."""
    models: list[ExpectedModel] = Field(min_length=1)


def environment_of(stages: Sequence[AttemptRecord]) -> dict[str, list[str]]:
    """Without the names of machines."""
    found: dict[str, set[str]] = {}
    for stage in stages:
        libraries = stage.project.libraries if stage.project else {}
        for name, value in (stage.environment | libraries).items():
            found.setdefault("simtune" if name == "code" else name, set()).add(value)
    return {name: sorted(values) for name, values in found.items() if name != "node"}


def read_contents(folder: Path) -> Contents:
    path = folder / CONTENTS_FILE
    if not path.is_file():
        raise InputError(
            f"{folder} has no {CONTENTS_FILE}, so it is no bundle; give a folder that "
            "`simtune bundle` wrote, unpacked if it came as an archive"
        )
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{path} is from a later simtune; upgrade simtune")
        return Contents.model_validate(fields)
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged; copy it again from the bundle's author") from None
