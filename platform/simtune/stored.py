"""Read what runs have stored. Dashboards and commands use this, and never the store's insides."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.errors import InputError
from simtune.store.attempts import Attempt, last_checkpoints
from simtune.store.files import checksum
from simtune.store.records import CellRecord, MetricRecord, ModelRecord, RowRecord, SweepRecord
from simtune.store.store import Home, Store

__all__ = [
    "CellRecord",
    "Cost",
    "Home",
    "MetricRecord",
    "ModelRecord",
    "RowRecord",
    "Scoring",
    "SweepRecord",
    "attach",
    "checksum",
    "model_settings",
    "read_sweep",
    "result_rows",
    "scored_inputs",
    "scorings",
    "stage_checkpoints",
    "stage_costs",
    "stage_input",
    "stage_output",
    "stage_versions",
    "trial_rows",
]
_FIELDS = {
    *("variant", "cell", "curve", "against", "params", "seed", "split", "latency", "model"),
    *("trial", "state", "feasible", "pareto", "winner", "error", "overrides"),
}


def read_sweep(name: str, home: Home = None, latest: bool = False) -> SweepRecord:
    """What the sweep's file asks for, or with `latest` its latest run, which may have had --set."""
    return Store(home).read_sweep(name, latest)


def result_rows(record: SweepRecord) -> list[dict[str, Any]]:
    """One row for each final model, split and latency that has been scored."""
    cells = {cell.name: cell for cell in record.cells}
    return [
        {
            "variant": model.variant,
            "cell": model.cell,
            "curve": cells[model.cell].curve,
            "against": cells[model.cell].against,
            "params": model.params,
            "seed": model.seed,
            "split": row.split,
            "latency": row.latency,
            "model": model.id,
            **row.metrics,
            **_notes(record, [row]),
            "overrides": record.overrides,
        }
        for model in record.finals
        for row in model.rows
    ]


def trial_rows(record: SweepRecord) -> list[dict[str, Any]]:
    """One row for each search trial, with its validation metrics as the search saw them."""
    return [
        {
            "variant": trial.variant,
            "cell": trial.cell,
            "trial": trial.trial,
            "params": trial.params,
            "seed": trial.seed,
            "state": trial.state,
            "feasible": trial.feasible,
            "pareto": trial.pareto,
            "winner": trial.winner,
            "model": trial.id,
            "error": trial.error,
            **trial.valid,
            **_notes(record, [row for row in trial.rows if row.split == "valid"]),
            "overrides": record.overrides,
        }
        for trial in record.trials
    ]


def _notes(record: SweepRecord, rows: Sequence[RowRecord]) -> dict[str, str]:
    """How the rows were scored, by topic. A topic that is a table's title is just its caption."""
    topics = dict.fromkeys(topic for row in rows for topic in row.notes if topic.isidentifier())
    return {
        f"{topic}_note" if topic in record.metrics or topic in _FIELDS else topic: "; ".join(
            dict.fromkeys(row.notes[topic] for row in rows if topic in row.notes)
        )
        for topic in topics
    }


def stage_output(stage_id: str, home: Home = None) -> Path:
    """The checked result folder of a finished stage, such as a model."""
    return _finished(Store(home), stage_id).result()


def stage_input(stage_id: str, name: str, home: Home = None) -> Path | None:
    """The checked result of the stage that a finished one was built from, if it had that input."""
    store = Store(home)
    about = _finished(store, stage_id).about
    assert about
    return store.attempt(about.inputs[name]).result() if name in about.inputs else None


def model_settings(model_id: str, home: Home = None) -> dict[str, Any] | None:
    """The config that some sweep of the store has for a model, if any still has it."""
    found = Store(home).find_model(model_id)
    return found[1].settings if found else None


def stage_checkpoints(stage_id: str, home: Home = None) -> list[Path]:
    """A finished stage's checkpoints, from its last validation back to the first that has none."""
    store = Store(home)
    attempt = _finished(store, stage_id)
    attempts = store.attempts(*attempt.ref.split("/")[:2])
    return [saved.files for saved in last_checkpoints(attempt, attempts, read=True)]


def scored_inputs(
    model_id: str, home: Home = None
) -> dict[tuple[str, int | float | None], dict[str, Path]]:
    """For each split and latency that any sweep has scored a model at, what the scoring read.

    Where an earlier sweep meant other data by a split's name, its own is called SWEEP/SPLIT.
    """
    store = Store(home)
    whole_id = _finished(store, model_id).id
    records = [record for folder in store.sweep_folders() for record in folder.records()]
    found: dict[tuple[str, int | float | None], dict[str, Path]] = {}
    contents: dict[tuple[str, int | float | None], dict[str, str | None]] = {}
    for record in sorted(records, key=lambda record: -record.updated):
        models = (m for m in (*record.finals, *record.trials) if m.id == whole_id)
        for row in (row for model in models for row in model.rows if row.attempts):
            about = store.attempt(row.attempts[0]).about
            assert about
            inputs = {n: store.attempt(r) for n, r in about.inputs.items() if "/" in r}
            name, content = row.split, {n: each.content for n, each in inputs.items()}
            while contents.setdefault((name, row.latency), content) != content:
                name = f"{record.name}/{name}"
            if (name, row.latency) not in found:
                found[name, row.latency] = {n: each.result() for n, each in inputs.items()}
    if not found:
        raise InputError(f"no sweep in {store.address} has evaluated {model_id}; run one first")
    return found


@dataclass(frozen=True)
class Scoring:
    """A finished stage that scored a row."""

    ref: str
    version: int
    out: Path
    metrics: frozenset[str]
    """Those that it found a value for."""
    settings: dict[str, Any]
    inputs: dict[str, str]
    """By name, the key of a stage or the checksum of a file."""


def scorings(row: RowRecord, home: Home = None) -> list[Scoring]:
    store, found = Store(home), []
    for attempt in map(store.attempt, row.attempts):
        out, about = attempt.result(), attempt.about
        assert about and attempt.manifest
        keys = {n: r.split("/")[1] if "/" in r else r for n, r in about.inputs.items()}
        metrics = frozenset(attempt.manifest.metrics)
        found.append(Scoring(attempt.ref, about.version, out, metrics, about.settings, keys))
    return found


def stage_versions(ref: str, home: Home = None) -> set[tuple[str, tuple[str, ...], int]]:
    """The kind, the names of the inputs and the version of a stage, and of all that it rests on."""
    store, pending, seen, found = Store(home), [ref], {ref}, set()
    while pending:
        if about := store.attempt(pending.pop()).about:
            found.add((about.kind, tuple(sorted(about.inputs)), about.version))
            pending += (new := {r for r in about.inputs.values() if "/" in r} - seen)
            seen |= new
    return found


@dataclass(frozen=True)
class Cost:
    """One execution of a stage. One that was cut off counts up to its last report."""

    kind: str
    seconds: float
    cpus: float
    gpus: float
    failure: str | None
    cpu_seconds: float | None
    """Used, where `cpus` were only reserved. It is known once the stage has finished."""


def stage_costs(record: SweepRecord, home: Home = None) -> list[Cost]:
    """Every attempt at a stage that the sweep's models need, whichever sweep made it."""
    store, seen, costs = Store(home), set(), []
    pending = [ref for model in (*record.trials, *record.finals) for ref in model.refs]
    while pending:
        kind, key, _ = pending.pop().split("/")
        for attempt in store.attempts(kind, key) if key not in seen else ():
            if about := attempt.about:
                pending += [ref for ref in about.inputs.values() if "/" in ref]
                manifest, failure = attempt.manifest, attempt.failure
                cpus, message = (
                    float(about.environment["cpus"]),
                    failure.message if failure else None,
                )
                used = manifest.cpu_seconds if manifest else None
                costs.append(Cost(kind, attempt.seconds(), cpus, about.gpus, message, used))
        seen.add(key)
    return costs


def attach(
    record: SweepRecord, folder: Path, home: Home = None, others: Sequence[SweepRecord] = ()
) -> str | None:
    """Keep a report on a sweep, and on any `others` beside it, and log it to its MLflow run.

    Returns what went wrong with MLflow, if anything did.
    """
    from simtune.tracking import update

    return update.attach(Store(home), record, folder, others)


def _finished(store: Store, stage_id: str) -> Attempt:
    attempt = store.find(stage_id)
    if attempt is None or attempt.manifest is None:
        raise InputError(
            f"{store.address} has no finished model {stage_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    return attempt
