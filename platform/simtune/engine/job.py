"""What the driver and a worker tell each other. None of it is stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pydantic import Field

from simtune.store.attempts import Failure, Point, StageRecord
from simtune.store.files import Record
from simtune.sweep.resources import Need


class Job(StageRecord):
    """All that a worker needs to know."""

    home: str
    build: str
    files: dict[str, Path]
    """Where the driver has them. On a cluster, just the names under which the store has them."""
    modules: dict[str, str]
    """By name, the checksums of the user's modules that are in its key or in its inputs' keys."""
    code: str | None
    """On a cluster, the driver's version of simtune."""
    ref: str
    earlier: list[str]
    """Attempts whose checkpoints it may resume from."""
    keep_checkpoints: int
    need: Need
    import_folders: list[str]
    curves: dict[str, int | float | None]


class Report(Record):
    """The curve's new points. Whether an ended stage succeeded is for the store to say."""

    points: list[Point] = Field(default_factory=list)
    ended: bool
    failure: Failure | None = None
    """The driver records it, since the worker may be unable to."""
    warnings: list[str] = Field(default_factory=list)

    @property
    def crashed(self) -> bool:
        return self.failure is not None and self.failure.cause == "crash"


class JobSource(Protocol):
    """The driver, as an executor sees it."""

    def next_job(self, slots: int, fits: Callable[[Need], bool] | None = None) -> Job | None:
        """None if no more can start until a running one reports, or if all are done.

        `slots` trainings can run at once. Unless `fits` says otherwise, each stage takes a slot.
        """

    def report(self, key: str, report: Report) -> bool:
        """Take in a running stage's report, and say whether it should go on."""

    def lose(self, key: str, failure: Failure) -> None:
        """A stage's worker has died."""

    def use_cluster(self) -> None:
        """Workers may be on other machines, which have neither the driver's files nor its code."""
