"""One execution of a stage, and what it leaves in its folder.

attempt.json            first: what is being built, from what, where and by which code
curve.jsonl, log.txt    grow as it runs
checkpoints/STEP/       files/, and then checkpoint.json
out/                    the stage's result
manifest.json           last: without a valid one, the result does not exist
failure.json            in its place, if the stage raised an error
"""

import contextlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from simtune.store.files import FileRecord, Record, digest, files_intact, read_record

ID_LENGTH = 10


class Point(Record):
    step: int
    total: int
    time: float
    metrics: dict[str, float]


class About(Record):
    kind: str
    key: str
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]
    """By name: an attempt's `ref`, or a file's checksum."""
    started: float
    environment: dict[str, str]


class Checkpoint(Record):
    files: dict[str, FileRecord]
    curve: list[Point]
    notes: dict[str, str]


class Manifest(Record):
    files: dict[str, FileRecord]
    metrics: dict[str, float]
    """The last value of each."""
    notes: dict[str, str]
    finished: float


class Failure(Record):
    cause: Literal["crash", "diverged", "input"]
    message: str
    traceback: str = ""


@dataclass(frozen=True)
class Attempt:
    """A view of an attempt's folder. Its records are read once, when first needed."""

    folder: Path

    @property
    def ref(self) -> str:
        """KIND/KEY/ATTEMPT"""
        return "/".join(self.folder.parts[-3:])

    @property
    def out(self) -> Path:
        return self.folder / "out"

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def id(self) -> str:
        """The start of its key, and if it is finished a hash of what it made.

        Two attempts at one key can differ, as on different CPUs, and an id must tell them apart.
        """
        start = self.folder.parent.name[:ID_LENGTH]
        if self.manifest is None:
            return start
        return f"{start}-{digest({n: f.sha256 for n, f in self.manifest.files.items()})[:4]}"

    @cached_property
    def about(self) -> About | None:
        return read_record(self.folder / "attempt.json", About)

    @cached_property
    def manifest(self) -> Manifest | None:
        manifest = read_record(self.folder / "manifest.json", Manifest)
        return manifest if manifest and files_intact(self.out, manifest.files, read=False) else None

    @cached_property
    def failure(self) -> Failure | None:
        return read_record(self.folder / "failure.json", Failure)

    def intact(self) -> bool:
        """Whether the result still has the checksums of its manifest."""
        return self.manifest is not None and files_intact(self.out, self.manifest.files, read=True)

    def curve(self) -> list[Point]:
        """From the first step, also if this attempt resumed another."""
        points = []
        # The last line may still be being written.
        with contextlib.suppress(FileNotFoundError, ValidationError):
            for line in (self.folder / "curve.jsonl").read_bytes().splitlines():
                points.append(Point.model_validate_json(line))
        return points

    def checkpoint_folders(self) -> list[Path]:
        """The latest first."""
        return sorted(self.folder.glob("checkpoints/[0-9]*"), reverse=True)

    def trim_checkpoints(self, keep: int) -> None:
        for folder in self.checkpoint_folders()[keep:]:
            shutil.rmtree(folder)


def latest_checkpoint(attempts: list[Attempt], read: bool) -> tuple[Path, Checkpoint] | None:
    """The folder of files and the record of the furthest checkpoint that is whole."""
    folders = [folder for attempt in attempts for folder in attempt.checkpoint_folders()]
    for folder in sorted(folders, key=lambda folder: folder.name, reverse=True):
        record = read_record(folder / "checkpoint.json", Checkpoint)
        if record and files_intact(folder / "files", record.files, read):
            return folder / "files", record
    return None
