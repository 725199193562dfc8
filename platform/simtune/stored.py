"""Read what runs have stored. Dashboards and commands use this, and never the store's insides."""

from pathlib import Path
from typing import Any

from simtune.errors import InputError
from simtune.store.records import MetricRecord, ModelRecord, SweepRecord
from simtune.store.store import Home, Store

__all__ = [
    "Home",
    "MetricRecord",
    "ModelRecord",
    "SweepRecord",
    "read_sweep",
    "result_rows",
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
    store = Store(home)
    attempt = store.find(stage_id)
    if attempt is None or attempt.manifest is None:
        raise InputError(
            f"{store.home} has no finished model {stage_id}; "
            "`simtune results NAME --seeds` lists the ids"
        )
    if not attempt.intact():
        raise InputError(f"{attempt.out} is damaged; run its sweep again with --rerun training")
    return attempt.out
