"""One execution of a stage, and what it leaves in its folder.

attempt.json            first: what is being built, from what, where and by which code
curve.jsonl, log.txt    grow as it runs
checkpoints/STEP/       files/, and then checkpoint.json
out/                    the stage's result
manifest.json           last: without it, the result does not exist
failure.json            in its place, if the stage raised an error
"""

import contextlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from simtune.errors import Damaged, InputError
from simtune.store.files import FileRecord, Record, digest
from simtune.store.project import Project
from simtune.store.storage import Storage

ID_LENGTH = 10
STAGE_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}(-[0-9a-f]+)?")


class Point(Record):
    step: int
    total: int
    time: float
    metrics: dict[str, float]

    @property
    def validation(self) -> dict[str, float]:
        found = self.metrics.items()
        return {name.removeprefix("valid/"): v for name, v in found if name.startswith("valid/")}


class _OfAttempt(Record):
    remedy = "restore it from a backup, or delete its folder to have the stage built again"


class StageRecord(_OfAttempt):
    kind: str
    key: str
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]
    """By name: an attempt's `ref`, or the checksum of a file or of a user's code."""
    sweep: str | None = None
    """The one that asked for it."""
    training: bool
    project: Project | None = None
    """None for a stage from before the store kept code."""

    @property
    def input_stages(self) -> dict[str, str]:
        return {name: ref for name, ref in self.inputs.items() if "/" in ref}


class AttemptRecord(StageRecord):
    started: float
    environment: dict[str, str]

    @property
    def gpus(self) -> float:
        return float(self.environment["gpus"])


class Checkpoint(Record):
    files: dict[str, FileRecord]
    curve: list[Point]
    notes: dict[str, str]


class Manifest(_OfAttempt):
    sealed = True

    files: dict[str, FileRecord]
    metrics: dict[str, float]
    """The last value of each."""
    notes: dict[str, str]
    finished: float
    cpu_seconds: float | None = None
    """What its process used, which other work on the machine hardly changes."""
    points: int | None
    """The length of its curve."""


class Failure(_OfAttempt):
    cause: Literal["crash", "diverged", "input", "lost", "disk"]
    """A stage is `lost` with its worker or its node, which is seldom its own fault."""
    message: str
    traceback: str = ""


@dataclass(frozen=True)
class Attempt:
    """A view of an attempt's folder. Its records are read once, when first needed.

    With a store on S3, `out` holds the result only once `intact` has fetched it.
    """

    storage: Storage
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
    def curve_file(self) -> Path:
        return self.folder / "curve.jsonl"

    @property
    def id(self) -> str:
        """The start of its key, and if it is finished a hash of what it made.

        Two attempts at one key can differ, as on different CPUs, and an id must tell them apart.
        """
        start = self.folder.parent.name[:ID_LENGTH]
        return f"{start}-{self.content[:4]}" if self.content else start

    @cached_property
    def content(self) -> str | None:
        """A hash of what it made, if it has finished."""
        manifest = self.manifest
        return digest({n: f.sha256 for n, f in manifest.files.items()}) if manifest else None

    @cached_property
    def about(self) -> AttemptRecord | None:
        return self.storage.read_record(self.folder / "attempt.json", AttemptRecord)

    @cached_property
    def manifest(self) -> Manifest | None:
        return self.storage.read_record(self.folder / "manifest.json", Manifest)

    @cached_property
    def whole(self) -> bool:
        """Whether it has finished and still has its files, going by their sizes."""
        return self.manifest is not None and self.storage.has_files(self.out, self.manifest.files)

    @cached_property
    def failure(self) -> Failure | None:
        return self.storage.read_record(self.folder / "failure.json", Failure)

    def intact(self) -> bool:
        """Whether the result still has the checksums of its manifest."""
        if self.manifest is None or not self.storage.fetch_files(self.out, self.manifest.files):
            return False
        if not self.manifest.files:
            self.out.mkdir(parents=True, exist_ok=True)  # a bucket has no empty folders
        return True

    def result(self) -> Path:
        """Its checked files, or those of another attempt at its key that made the very same."""
        if self.intact():
            return self.out
        others = (Attempt(self.storage, f) for f in self.storage.glob(self.folder.parent, "*"))
        for other in others if self.content else ():
            if other.content == self.content and other.intact():
                return other.out
        place, kind = self.storage.locate(self.out), self.ref.split("/")[0]
        if not self.storage.sizes(self.out):
            raise InputError(f"{place} was removed, as by `simtune gc`; run a sweep that needs it")
        raise InputError(f"{place} is damaged; its sweep must be run again with --rerun {kind}")

    def curve(self) -> list[Point]:
        """From the first step, also if this attempt resumed another."""
        points, manifest = [], self.manifest
        # Until it has finished, the last line may still be being written.
        with contextlib.suppress(ValidationError):
            for line in (self.storage.read(self.curve_file) or b"").splitlines():
                points.append(Point.model_validate_json(line))
        if manifest and manifest.points not in (None, len(points)):
            raise Damaged(f"{self.storage.locate(self.curve_file)} is damaged; {manifest.remedy}")
        return points

    def seconds(self) -> float:
        """How long it ran. One that was cut off counts up to its last report."""
        ends = [self.manifest.finished] if self.manifest else [p.time for p in self.curve()]
        return max([self.about.started, *ends]) - self.about.started if self.about else 0

    def read_log(self) -> str:
        return (self.storage.read(self.log) or b"").decode(errors="replace")

    def checkpoints(self) -> "list[CheckpointFolder]":
        """The latest first."""
        folders = self.storage.glob(self.folder, "checkpoints/[0-9]*")
        return [CheckpointFolder(self.storage, folder) for folder in sorted(folders, reverse=True)]

    def trim_checkpoints(self, keep: int) -> None:
        for saved in self.checkpoints()[keep:]:
            self.storage.remove(saved.folder)


@dataclass(frozen=True)
class CheckpointFolder:
    """A view of a checkpoint's folder."""

    storage: Storage
    folder: Path

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def record_file(self) -> Path:
        return self.folder / "checkpoint.json"

    @cached_property
    def record(self) -> Checkpoint | None:
        """None for a damaged one too: a training that resumes warns of it, and loses no result."""
        with contextlib.suppress(Damaged):
            return self.storage.read_record(self.record_file, Checkpoint)
        return None

    def whole(self, read: bool) -> bool:
        """By the sizes of its files, or if `read` by fetching them and checking their content."""
        check = self.storage.fetch_files if read else self.storage.has_files
        return self.record is not None and check(self.files, self.record.files)


def furthest_first(attempts: list[Attempt]) -> list[CheckpointFolder]:
    found = [saved for attempt in attempts for saved in attempt.checkpoints()]
    return sorted(found, key=lambda saved: saved.folder.name, reverse=True)


def last_checkpoints(
    finished: Attempt, attempts: list[Attempt], read: bool
) -> list[CheckpointFolder]:
    """A finished stage's checkpoints, from its last validation back to the first that has none."""
    kept, found = furthest_first(attempts), []
    for point in reversed(finished.curve()):
        if point.validation:
            # Of another attempt's, only those that this one resumed from end in its own points.
            ending = (s for s in kept if s.record and s.record.curve[-1] == point)
            saved = next((s for s in ending if s.whole(read)), None)
            if saved is None:
                break
            found.append(saved)
    return found
