"""What the driver and a worker tell each other. None of it is stored."""

from pathlib import Path
from typing import Any

from pydantic import Field

from simtune.store.attempts import Failure, Point
from simtune.store.files import Record


class InputFile(Record):
    name: str
    path: Path | None
    """Where the driver has it. Without this, the store has it."""


class Job(Record):
    """All that a worker needs to know."""

    home: str
    sweep: str | None
    kind: str
    key: str
    version: int
    build: str
    settings: dict[str, Any]
    input_refs: dict[str, str]
    """By name: an attempt's `ref`, or the checksum of a file or of a user's code."""
    stages: list[str]
    """The names of the inputs that are attempts."""
    files: dict[str, InputFile]
    modules: dict[str, str]
    """By name, the checksums of the user's modules that are in its key or in its inputs' keys."""
    code: str | None
    """On a cluster, the driver's version of simtune."""
    ref: str
    earlier: list[str]
    """Attempts whose checkpoints it may resume from."""
    training: bool
    keep_checkpoints: int
    cpus: float
    gpus: float
    import_folders: list[str]


class Report(Record):
    """The curve's new points. Whether an ended stage succeeded is for the store to say."""

    points: list[Point]
    ended: bool
    failure: Failure | None = None
    """The driver records it, since the worker may be unable to."""
    warnings: list[str] = Field(default_factory=list)

    @property
    def crashed(self) -> bool:
        return self.failure is not None and self.failure.cause == "crash"
