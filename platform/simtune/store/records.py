"""What the store keeps about a sweep. Tables and MLflow need nothing but these and the stages."""

from typing import Any, Literal

from pydantic import Field

from simtune.store.files import Record

State = Literal["waiting", "running", "done", "pruned", "diverged", "failed"]


class Verdict(Record):
    """A pruner's decision on a trial. It holds for as long as `basis` does."""

    basis: str
    pruned: bool
    values: list[float]


class TrialRecord(Record):
    """A suggestion, written before it runs."""

    sequence: int
    study: str
    params: dict[str, Any]
    settings: dict[str, Any]
    """All of them, flat, so that the trial can be placed in a space that has gained a key."""
    model_key: str
    verdict: Verdict | None = None


class Ledger(Record):
    """What a sweep carries from one run to the next, besides its trials."""

    attempts: dict[str, str] = Field(default_factory=dict)
    """For each stage key, the attempt that this sweep used."""
    distrusted: list[str] = Field(default_factory=list)
    """Attempts that `--rerun` has set aside."""
    search_seconds: float = 0


class MetricRecord(Record):
    label: str
    direction: Literal["max", "min"] | None
    digits: int
    scale: float
    footnote: bool
    latency: bool = False
    table: str | None = None


class RowRecord(Record):
    split: str
    latency: int | float | None
    metrics: dict[str, float | None]
    attempts: list[str]
    """The scoring stages, whose results hold each sentence's values. Empty for a mean."""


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

    @property
    def refs(self) -> list[str]:
        """The attempts that it names."""
        scores = (ref for row in self.rows for ref in row.attempts)
        return [*filter(None, [self.attempt, self.failed_attempt]), *scores]


class SearchedRecord(ModelRecord):
    trial: int
    feasible: bool
    pareto: bool
    winner: bool


class CellRecord(Record):
    name: str
    variant: str
    against: str | None
    point: str
    """Its place on the grid, or "" without a grid."""
    curve: str
    state: Literal["searching", "training", "done", "failed"]
    message: str | None


class SweepRecord(Record):
    name: str
    file: str
    sweep: dict[str, Any]
    """The sweep file after `--set`, without the sections that may hold credentials."""
    pinned: dict[str, Any]
    """The sections that a sweep of just one of its models needs, with absolute paths."""
    code: str
    state: Literal["running", "interrupted", "done", "failed"]
    updated: float
    metrics: dict[str, MetricRecord]
    objectives: dict[str, str]
    cells: list[CellRecord]
    trials: list[SearchedRecord]
    finals: list[ModelRecord]
    warnings: list[str]
    built: dict[str, int]
    """How many stages of each kind the latest run built."""
    trained: int
    tracking: str | None = None
    """The MLflow address that the latest run used, without credentials. None for the embedded."""
    primary: str | None = None
    """The metric for verdicts, if the sweep names one."""
    overrides: list[str] = Field(default_factory=list)
    """Each `KEY=VALUE` of `--set` that makes these results other than those of the file."""
