"""What the store keeps about a sweep. Tables and MLflow need nothing but these and the stages."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from simtune.metric import Metric
from simtune.store.files import Record

State = Literal["waiting", "running", "done", "pruned", "diverged", "failed"]


class PruningDecision(Record):
    pruned: bool
    values: list[float]
    constrained: dict[str, float] = Field(default_factory=dict)
    """The constrained metrics at the validation at which it was pruned."""


class TrialRecord(Record):
    """A suggestion, written before it runs."""

    sealed = True
    remedy = (
        "restore it from a backup, or delete it and all later files in its folder: the search "
        "then goes on from there, and trains no model twice"
    )

    sequence: int
    previous: int | None
    """The `sequence` of the record before it, by which a lost one shows."""
    study: str
    run: str
    """Stands for the overrides of the run that asked for it, and is empty without any."""
    search: str
    """Stands for all of that run's search but its budget."""
    seed: int | None
    """None if it was the first of the sweep's `seeds` at the time."""
    params: dict[str, Any]
    settings: dict[str, Any]
    """All of them, flat, so that the trial can be placed in a space that has gained a key."""
    model_key: str
    pruning: dict[str, PruningDecision] = Field(default_factory=dict)
    """By a hash of what each rests on."""


class Timing(Record):
    """The seconds that a stage takes: `once`, and `step` for each step of its `Cost`."""

    kind: str
    once: float
    step: float


class Ledger(Record):
    """What a sweep carries from one run to the next, besides its trials."""

    remedy = (
        "restore it from a backup, or delete it: the sweep then takes the newest result of each "
        "stage, has used none of its hours, and forgets its looks under earlier `seeds`"
    )

    attempts: dict[str, str] = Field(default_factory=dict)
    """For each stage key, the attempt that this sweep used."""
    distrusted: list[str] = Field(default_factory=list)
    """Attempts that `--rerun` has set aside."""
    rerun: dict[str, list[str]] = Field(default_factory=dict)
    """By `run`, those that an unfinished `--rerun` will set aside if it comes to need their key."""
    search_seconds: dict[str, float] = Field(default_factory=dict)
    """By `run`, as in a trial's record."""
    budget_seconds: dict[str, float] = Field(default_factory=dict)
    """By `run`, how much of `budget.hours` is spent."""
    slots: int = 1
    """How many stages could run at once. A resumed run needs this before it has a cluster."""
    out_of_time: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By `run`, each study that a budget has ended, or `seeds`, with that budget's hours."""
    looks: dict[str, dict[str, list[int]]] = Field(default_factory=dict)
    """By `run` and the key of a system's first training, the numbers of seeds it was tested at."""
    timings: dict[str, Timing] = Field(default_factory=dict)
    """Of the stages that it has built, by what those that take equally long have in common."""


class Origin(Record):
    """Where a sweep's file was, and what it and the files that it names held."""

    path: str
    name: str
    """The one that the file gave the sweep."""
    files: dict[str, str]
    """Checksums by absolute path: of the file itself, its data and the user's modules."""


class DimensionRecord(Record):
    """A range, a list of `values`, or the `items` of a subset."""

    low: float = 0
    high: float = 0
    log: bool = False
    values: tuple[Any, ...] = ()
    items: tuple[Any, ...] = ()


class RowRecord(Record):
    split: str
    latency: int | float | None
    metrics: dict[str, float | None]
    attempts: list[str]
    """The scoring stages, whose results hold each sentence's values. Empty for a mean."""
    notes: dict[str, str] = Field(default_factory=dict)
    """By topic, what those stages say of these scores, such as BLEU's signature."""


class ModelRecord(Record):
    """A search trial or a final model."""

    cell: str
    variant: str
    seed: int
    params: dict[str, Any]
    """What the grid, the variant and the search set."""
    settings: dict[str, Any]
    key: str
    id: str
    attempt: str | None
    state: State
    error: str | None
    failed_attempt: str | None
    rows: list[RowRecord]
    """Those that are scored so far."""
    valid: dict[str, float | None]
    """The validation metrics as a search sees them."""
    notes: dict[str, list[str]]
    files: dict[str, str]
    """The names of its input files, by checksum."""
    layers: dict[str, dict[str, bool]] = Field(default_factory=dict)
    """For each part of the model, such as its encoder, whether each layer was chosen."""

    @property
    def label(self) -> str:
        return f"{self.cell} seed {self.seed}"

    @property
    def scorings(self) -> list[str]:
        return [ref for row in self.rows for ref in row.attempts]

    @property
    def attempts(self) -> list[str]:
        """Its own, one that has failed, and its scorings."""
        return [ref for ref in (self.attempt, self.failed_attempt, *self.scorings) if ref]


class SearchedRecord(ModelRecord):
    trial: int
    feasible: bool
    pareto: bool
    winner: bool

    @property
    def label(self) -> str:
        return f"{self.cell} trial {self.trial}"


def point_label(point: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in point.items())


class CellRecord(Record):
    name: str
    variant: str
    against: str | None
    point: dict[str, str]
    """Its values on the grid, as text."""
    place: dict[str, str]
    """Those that do not trade latency for quality. A variant's cells at one place form a curve."""
    curve: str
    system: str | None
    """Equal for cells that share their models and their scorings. None until it has models."""
    state: Literal["searching", "training", "done", "failed"]
    message: str | None
    display_name: str | None = None
    """What tables and figures call its variant, if not by its name."""


class QuestionRecord(Record):
    """What verdicts are given on, beside the primary metric."""

    headline: list[str]
    margins: dict[str, float]
    """Those that the sweep states."""
    seeds: list[int]
    """Those that verdicts may use, in the order in which they are added."""
    looks: list[int]
    """How many of them each look has."""
    look_count: int
    """With the looks under earlier `seeds`."""
    out_of_time: bool = False
    """Whether the budget left no room for the next look."""


class BoundRecord(Record):
    """What a search's constraints come to, with the baseline that `within` counts from."""

    cell: str
    baseline: ModelRecord
    limits: dict[str, tuple[float, float]]


class CitedRow(Record):
    system: str
    """Empty if the table has just one, which then goes by the table's name."""
    setting: str
    numbers: dict[str, str]
    """By metric, with the digits that were published, in the units of our tables."""


class PublishedRecord(Record):
    """A table of somebody else's numbers. They are shown, and nothing is decided by them."""

    citation: str
    split: str | None
    """The test set that they are for, if the sweep names one."""
    beside: str | None
    """The variant or cell whose test sentences they share, if the sweep names one."""
    rows: list[CitedRow]


class SweepRecord(Record):
    remedy = "run the sweep again, which writes it anew and repeats nothing that is finished"

    name: str
    sweep: dict[str, Any]
    """The sweep file after `--set`, without the sections that may hold credentials."""
    pinned: dict[str, Any]
    """The sections that a sweep of just one of its models needs, with absolute paths."""
    code: str
    state: Literal["running", "interrupted", "done", "failed"]
    updated: float
    metrics: dict[str, Metric]
    unreported: dict[str, Metric]
    """The recipe's other metrics, which its stages may score along with these."""
    space: dict[str, DimensionRecord]
    objectives: dict[str, str]
    cells: list[CellRecord]
    trials: list[SearchedRecord] = Field(default_factory=list)
    bounds: list[BoundRecord] = Field(default_factory=list)
    finals: list[ModelRecord]
    question: QuestionRecord
    search_seed: int | None
    warnings: list[str] = Field(default_factory=list)
    built: dict[str, int] = Field(default_factory=dict)
    """How many stages of each kind the latest run built."""
    trained: int = 0
    seconds_left: float | None = None
    """While it runs, the estimate as of `updated`."""
    tracking: str | None = None
    """The MLflow address that the latest run used, without credentials. None for the embedded."""
    primary: str | None = None
    """The metric for verdicts, if the sweep names one."""
    overrides: list[str] = Field(default_factory=list)
    """Each `KEY=VALUE` of `--set` that makes these results other than those of the file."""
    sources: dict[str, str] | None = None
    """As in a `Project`, for all of its code. None if it has not run since the store kept code."""
    origin: Origin | None = None
    used: list[str] = Field(default_factory=list)
    """The attempts that its final models and open searches use, and that its file asks for."""
    tried: list[str] = Field(default_factory=list)
    """The attempts of the trials that have lost."""
    published: dict[str, PublishedRecord] = Field(default_factory=dict)

    @property
    def models(self) -> list[ModelRecord]:
        """The finals, the trials, and the baselines of the searches."""
        return [*self.finals, *self.trials, *(bound.baseline for bound in self.bounds)]

    def uses_of(self, model_id: str) -> list[ModelRecord]:
        """The finals and trials with this model, less those that add no scoring of their own."""
        found: list[ModelRecord] = []
        seen: set[str] = set()
        for model in self.models:
            if model.id == model_id and not seen.issuperset(model.scorings):
                found.append(model)
                seen.update(model.scorings)
        return found
