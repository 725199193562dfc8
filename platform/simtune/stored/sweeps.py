"""A sweep's record, its rows, and the reports that are kept with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simtune.store.records import RowRecord, SweepRecord
from simtune.store.store import Home, Store

_OF_TRIALS = ("variant", "cell", "trial", "params", "seed", "state", "feasible", "pareto", "winner")
_FIELDS = {*_OF_TRIALS, "curve", "against", "split", "latency", "model", "error", "overrides"}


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
            **{name: getattr(trial, name) for name in _OF_TRIALS},
            "model": trial.id,
            "error": trial.error,
            **trial.valid,
            **_notes(record, [row for row in trial.rows if row.split == "valid"]),
            "overrides": record.overrides,
        }
        for trial in record.trials
    ]


def with_param_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """With each of its `params` also as `params.KEY`, for a table to sort and filter by."""
    return {**row, **{f"params.{key}": value for key, value in row.get("params", {}).items()}}


def attach(records: Sequence[SweepRecord], folder: Path, home: Home = None) -> str | None:
    """Keep a report with its first sweep, and log it to MLflow. Returns what went wrong there."""
    from simtune.tracking import update

    return update.attach(Store(home), records, folder)


def _notes(record: SweepRecord, rows: Sequence[RowRecord]) -> dict[str, str]:
    """How the rows were scored, by topic. A topic that is a table's title is just its caption."""
    topics = dict.fromkeys(topic for row in rows for topic in row.notes if topic.isidentifier())
    return {
        f"{topic}_note" if topic in record.metrics or topic in _FIELDS else topic: "; ".join(
            dict.fromkeys(row.notes[topic] for row in rows if topic in row.notes)
        )
        for topic in topics
    }
