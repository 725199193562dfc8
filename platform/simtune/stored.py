"""Read what runs have stored. Dashboards and commands use this, and never the store's insides."""

from pathlib import Path
from typing import Any

from simtune.errors import InputError
from simtune.store.attempts import Attempt, Checkpoint
from simtune.store.files import files_intact, read_record
from simtune.store.records import MetricRecord, ModelRecord, SweepRecord
from simtune.store.store import Home, Store

__all__ = [
    "Home",
    "MetricRecord",
    "ModelRecord",
    "SweepRecord",
    "read_sweep",
    "result_rows",
    "scored_inputs",
    "stage_checkpoints",
    "stage_output",
    "trial_rows",
]


def read_sweep(name: str, home: Home = None) -> SweepRecord:
    return Store(home).read_sweep(name)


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


def stage_checkpoints(stage_id: str, home: Home = None) -> list[Path]:
    """A finished stage's checkpoints, from its last validation back to the first that has none."""
    store = Store(home)
    attempt = _finished(store, stage_id)
    attempts, found = store.attempts(*attempt.ref.split("/")[:2]), []
    kept = [
        (folder / "files", record)
        for other in attempts
        for folder in other.checkpoint_folders()
        if (record := read_record(folder / "checkpoint.json", Checkpoint))
        if files_intact(folder / "files", record.files, read=True)
    ]
    for point in reversed(attempt.curve()):
        if any(name.startswith("valid/") for name in point.metrics):
            # Of another attempt's, only those that this one resumed from end in its own points.
            files = next((files for files, record in kept if record.curve[-1] == point), None)
            if files is None:
                break
            found.append(files)
    return found


def scored_inputs(
    model_id: str, home: Home = None
) -> dict[tuple[str, int | float | None], dict[str, Path]]:
    """For each split and latency that any sweep has scored a model at, what the scoring read."""
    store = Store(home)
    ref = _finished(store, model_id).ref
    records = sorted(map(store.read_sweep, store.sweep_names()), key=lambda record: record.updated)
    models = [m for record in records for m in (*record.trials, *record.finals) if m.attempt == ref]
    rows = {(row.split, row.latency): row for m in models for row in m.rows if row.attempts}
    if not rows:
        raise InputError(f"no sweep in {store.home} has evaluated {model_id}; run its sweep first")
    found = {}
    for place, row in rows.items():
        about = store.attempt(row.attempts[0]).about
        assert about
        found[place] = {n: _checked(store.attempt(r)) for n, r in about.inputs.items() if "/" in r}
    return found


def _finished(store: Store, stage_id: str) -> Attempt:
    attempt = store.find(stage_id)
    if attempt is None or attempt.manifest is None:
        raise InputError(
            f"{store.home} has no finished model {stage_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    return attempt


def _checked(attempt: Attempt) -> Path:
    if not attempt.intact():
        kind = attempt.ref.split("/")[0]
        raise InputError(f"{attempt.out} is damaged; run its sweep again with --rerun {kind}")
    return attempt.out
