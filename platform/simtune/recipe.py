"""The contract between the platform and a trainable.

A recipe turns settings into a small graph of stages. The platform names each stage by what
affects it, builds it once as a Ray Tune trial, and keeps it in the store.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import Field, PositiveFloat, field_validator

from simtune.errors import Diverged, InputError
from simtune.metric import Figure, Metric, ratio
from simtune.scores import read_statistics, write_curves, write_details, write_scores
from simtune.settings import DataFile, SettingError, Settings

__all__ = [
    "Code",
    "Cost",
    "DataFile",
    "Diverged",
    "Download",
    "Evaluate",
    "Figure",
    "Graph",
    "InputError",
    "Metric",
    "Progress",
    "Recipe",
    "Row",
    "SettingError",
    "Settings",
    "Stage",
    "Workspace",
    "ratio",
    "read_statistics",
    "write_curves",
    "write_details",
    "write_scores",
]

Latency = int | float | None


@dataclass(frozen=True)
class Download:
    """A file on the web. It counts by its checksum, as a local copy of it would."""

    url: str
    sha256: str
    remedy: str = "check the network connection"
    """What to tell a user whose download failed."""


@dataclass(frozen=True)
class Code:
    """A user's `module:Class`. It counts by the text of its module and of those that it imports."""

    name: str


@dataclass(frozen=True)
class Cost:
    """What the time of a stage depends on. It is for estimates, and no part of a key."""

    steps: int = 1
    shared: Mapping[str, Any] | None = None
    """What decides its time and that of later stages. By default, all settings but `seed`."""
    own: Mapping[str, Any] = field(default_factory=dict)
    """What decides only its own time for a step."""
    rehearse: str | None = None
    """As "module:function", from the `Stage` and a `Workspace` to seconds: once, and for a step.

    It does a little of the work, and leaves in `out` what the next stages' rehearsals can read.
    """


@dataclass(frozen=True)
class Stage:
    """One step of work. `kind`, `version`, `settings` and `inputs` make its key."""

    kind: str
    version: int
    """Raised whenever this kind's results change."""
    build: str
    """As "module:function", from settings and a `Workspace` to an iterator of `Progress`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that affect the result, the seed among them, and no others."""
    inputs: Mapping[str, Stage | Path | Download | Code] = field(default_factory=dict)
    """A `Path` counts by its content."""
    training: bool = False
    """Whether plans count this stage as a training. Other ready stages start before it."""
    keep_checkpoints: int = 0
    """How many of its last checkpoints the finished stage keeps."""
    on_gpu: Mapping[str, Any] = field(default_factory=dict)
    """Settings that replace those of the same name if the sweep asks for a GPU."""
    gpu: bool = True
    """Whether it can use a GPU. One that cannot holds none, and runs beside those that do."""
    memory: float = 0
    """GiB of its node's memory to set aside for it, unless the sweep says otherwise."""
    cost: Cost = field(default_factory=Cost)
    check: str | None = None
    """As "module:function", from the `Stage` and a `Workspace` to an iterator of `Progress`.

    `simtune check` calls it in place of `build`. It does a little of the work, and leaves in `out`
    what the next stages can read. It is no part of a key.
    """


@dataclass(frozen=True)
class Workspace:
    """Where a stage finds its inputs, and what it may use."""

    inputs: Mapping[str, Path]
    """By name: the output folder of a stage, or the file itself."""
    out: Path
    resume: Path | None = None
    """The latest checkpoint of an earlier attempt."""
    cpus: float = 1
    gpus: float = 0
    curves: Mapping[str, Latency] = field(default_factory=dict)
    """Further validations that a pruner needs, by each row's `curve`. They change no result."""
    cache: Path | None = None
    """A folder that the stages of one run share, for what they would all compute alike.

    It may not exist yet, others write to it at the same time, and it is removed after the run.
    """


@dataclass(frozen=True)
class Progress:
    """What a stage yields as it works."""

    step: int = 1
    total: int = 1
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Points of curves. `valid/NAME` is the one that pruning on the metric NAME reads."""
    checkpoint: Callable[[Path], None] | None = None
    """Fills an empty folder with all that is needed to go on from this step."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Facts that a reader of the results should know, by topic. A `warning` names its cell."""


@dataclass(frozen=True)
class Row:
    """A model on one split at one test-time setting, and the stages that score it."""

    split: str
    latency: Latency
    scores: tuple[Stage, ...]
    """Commands that reopen a model's outputs look at the inputs of the first."""
    curve: str | None = None
    """For pruning: the model's stage reports this row's metrics as `CURVE/METRIC`."""


@dataclass(frozen=True)
class Graph:
    model: Stage
    """The only stage that can be pruned."""
    rows: tuple[Row, ...]
    """Searches read the rows whose split is `valid`, and no others."""
    adaptive: bool = False
    """Whether the model chooses its latency, so that a search for quality alone buys waiting."""


class Evaluate(Settings):
    """The `evaluate` section of a sweep. A recipe extends it with its own keys."""

    metrics: tuple[str, ...] = ()
    primary: str | None = None
    """The metric that verdicts are given on."""
    # These two stay out of a dump, which a recipe may put into a stage's key.
    headline: tuple[str, ...] | None = Field(default=None, min_length=1, exclude=True)
    """The variants whose verdicts the sweep is about."""
    margins: dict[str, PositiveFloat] = Field(default_factory=dict, exclude=True)
    """By metric, the smallest difference that matters."""

    @field_validator("headline", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> Any:
        names = given if isinstance(given, list | tuple | None) else [given]
        return names and [str(name) if isinstance(name, int | float) else name for name in names]

    def added_metrics(self) -> Mapping[str, Metric]:
        """Metrics that other keys of this section ask for, or define. All are reported."""
        return {}


S = TypeVar("S", bound=Settings)
E = TypeVar("E", bound=Evaluate)


class Recipe(Protocol[S, E]):
    """A trainable. It is constructed without arguments, and should import quickly.

    It may also have `variants`, a mapping that stands in for a sweep's own if that has none;
    `switches`, which gives for a key the key that switches it off; and `check_seeds(settings,
    seeds)`, which raises `InputError` if the sweep's seeds do not suit a cell.
    """

    settings: type[S]
    evaluate: type[E]
    metrics: Mapping[str, Metric]
    latency_keys: frozenset[str]
    """Settings that trade latency for quality. Rows that differ only in them form one curve."""

    def graph(self, settings: S, seed: int, evaluate: E, final: bool) -> Graph:
        """The stages of one model. Test rows belong only in a `final` graph."""
        ...
