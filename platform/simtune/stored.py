"""Read what runs have stored. Dashboards and commands use this, and never the store's insides."""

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
    "trial_rows",
]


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
        }
        for trial in record.trials
    ]


def stage_output(stage_id: str, home: Home = None) -> Path:
    """The checked result folder of a finished stage, such as a model."""
    return _checked(_finished(Store(home), stage_id))


def stage_input(stage_id: str, name: str, home: Home = None) -> Path | None:
    """The checked result of the stage that a finished one was built from, if it had that input."""
    store = Store(home)
    about = _finished(store, stage_id).about
    assert about
    return _checked(store.attempt(about.inputs[name])) if name in about.inputs else None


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
    ref = _finished(store, model_id).ref
    records = sorted(map(store.read_sweep, store.sweep_names()), key=lambda record: -record.updated)
    found: dict[tuple[str, int | float | None], dict[str, Path]] = {}
    for record in records:
        models = (m for m in (*record.finals, *record.trials) if m.attempt == ref)
        for row in (row for model in models for row in model.rows if row.attempts):
            about = store.attempt(row.attempts[0]).about
            assert about
            inputs = {n: _checked(store.attempt(r)) for n, r in about.inputs.items() if "/" in r}
            name = row.split
            while found.setdefault((name, row.latency), inputs) != inputs:
                name = f"{record.name}/{name}"
    if not found:
        raise InputError(f"no sweep in {store.address} has evaluated {model_id}; run one first")
    return found


@dataclass(frozen=True)
class Scoring:
    """A finished stage that scored a row."""

    out: Path
    settings: dict[str, Any]
    inputs: dict[str, str]
    """By name, the key of a stage or the checksum of a file."""


def scorings(row: RowRecord, home: Home = None) -> list[Scoring]:
    store, found = Store(home), []
    for attempt in map(store.attempt, row.attempts):
        out = _checked(attempt)
        assert attempt.about
        keys = {n: r.split("/")[1] if "/" in r else r for n, r in attempt.about.inputs.items()}
        found.append(Scoring(out, attempt.about.settings, keys))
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
                times = [manifest.finished] if manifest else [p.time for p in attempt.curve()]
                cpus, gpus = (float(about.environment[name]) for name in ("cpus", "gpus"))
                seconds = max([about.started, *times]) - about.started
                message = failure.message if failure else None
                used = manifest.cpu_seconds if manifest else None
                costs.append(Cost(kind, seconds, cpus, gpus, message, used))
        seen.add(key)
    return costs


def attach(record: SweepRecord, folder: Path, home: Home = None) -> str | None:
    """Keep a folder's files with a sweep, in place of earlier ones, and log them to its MLflow run.

    Returns what went wrong with MLflow, if anything did.
    """
    from simtune.tracking import update

    return update.attach(Store(home), record, folder)


def _finished(store: Store, stage_id: str) -> Attempt:
    attempt = store.find(stage_id)
    if attempt is None or attempt.manifest is None:
        raise InputError(
            f"{store.address} has no finished model {stage_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    return attempt


def _checked(attempt: Attempt) -> Path:
    if not attempt.intact():
        kind = attempt.ref.split("/")[0]
        place = attempt.storage.locate(attempt.out)
        raise InputError(f"{place} is damaged; run its sweep again with --rerun {kind}")
    return attempt.out
