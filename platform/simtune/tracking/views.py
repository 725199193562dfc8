"""Saved views for MLflow's UI, whose own default shows no metric and folds the runs away.

The UI keeps each view in an experiment tag. A version that cannot read one shows its default.
"""

import json
from collections.abc import Sequence
from typing import Any

from simtune.store.records import SweepRecord
from simtune.tracking.keys import legal_key

VIEW_TAG = "mlflow.sharedViewState."
VIEWS = {"result": "Test results", "model": "Final models", "trial": "Search trials"}
_MOST_COLUMNS = 12  # of each sort
_MOST_CHARACTERS = 5000


def view_tags(record: SweepRecord) -> dict[str, str]:
    """A view for each kind of run that the sweep has. Long names leave room for fewer columns."""
    for columns in range(_MOST_COLUMNS, 0, -1):
        views = _views(record, columns)
        if all(len(view) <= _MOST_CHARACTERS for view in views.values()):
            break
    return {VIEW_TAG + kind: view for kind, view in views.items()}


def _views(record: SweepRecord, columns: int) -> dict[str, str]:
    names = [name for name, m in record.metrics.items() if not (m.footnote or m.table)][:columns]
    metrics = [legal_key(name) for name in names]
    valid = [legal_key(f"valid_{name}") for name in names]
    latency = next((legal_key(name) for name, m in record.metrics.items() if m.latency), None)
    figures = [_scatter(latency, name) for name in metrics[:4] if latency and name != latency]
    tags = ["overrides"] if record.overrides else []
    views = {
        "result": _view("result", metrics, ["variant", "latency"], tags, figures),
        "model": _view("model", valid, ["variant", "seed"], tags, []),
    }
    if record.trials:
        objectives = [legal_key(f"valid_{name}") for name in record.objectives][:columns]
        keys = dict.fromkeys(key for trial in record.trials for key in trial.params)
        searched = [legal_key(key) for key in keys][:columns]
        parallel = {"type": "PARALLEL", "selectedParams": searched, "selectedMetrics": objectives}
        shown = list(dict.fromkeys(objectives + valid))
        views["trial"] = _view("trial", shown, searched, tags, [parallel])
    return views


def _scatter(x: str, y: str) -> dict[str, Any]:
    axes = {"xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
    return {"type": "SCATTER", "runsCountToCompare": 1000, **axes}


def _view(
    kind: str,
    metrics: Sequence[str],
    params: Sequence[str],
    tags: Sequence[str],
    charts: Sequence[dict[str, Any]],
) -> str:
    state: dict[str, Any] = {
        "searchFilter": f"tags.kind = '{kind}'",
        # In any order but that of creation, the UI lists runs flat instead of under their parents.
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "selectedColumns": [
            *(f"metrics.`{m}`" for m in metrics),
            *(f"params.`{p}`" for p in params),
            *(f"tags.`{t}`" for t in tags),
        ],
        "runsHiddenMode": "SHOW_ALL",
    }
    if charts:
        section = {"uuid": "simtune", "name": "Figures", "display": True, "isReordered": False}
        placed = {"metricSectionId": "simtune", "deleted": False, "isGenerated": False}
        state["compareRunSections"] = [section]
        state["compareRunCharts"] = [c | placed | {"uuid": f"c{n}"} for n, c in enumerate(charts)]
    return json.dumps({"name": VIEWS[kind], "createdAt": 0, "state": json.dumps(state)})
