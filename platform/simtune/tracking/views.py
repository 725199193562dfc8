"""Saved views for MLflow's UI, whose own default shows no metric and folds the runs away.

The UI keeps each view in an experiment tag. A version that cannot read one shows its default.
"""

import json
from collections.abc import Sequence
from typing import Any

from simtune.store.records import SweepRecord
from simtune.tracking.layout import legal_key

VIEW_TAG = "mlflow.sharedViewState."
VIEWS = {"result": "Test results", "model": "Final models", "trial": "Search trials"}
_MOST_COLUMNS = 12  # of each sort; a tag holds 5,000 characters


def view_tags(record: SweepRecord) -> dict[str, str]:
    """A view for each kind of run that the sweep has."""
    metrics = [
        legal_key(name)
        for name, metric in record.metrics.items()
        if not (metric.footnote or metric.table)
    ]
    metrics = metrics[:_MOST_COLUMNS]
    valid = [f"valid_{name}" for name in metrics]
    searched = list(dict.fromkeys(legal_key(key) for t in record.trials for key in t.params))
    latency = next((legal_key(name) for name, m in record.metrics.items() if m.latency), None)
    figures = [_scatter(latency, name) for name in metrics[:4] if latency and name != latency]
    views = {
        "result": _view("result", metrics, ["variant", "latency"], figures),
        "model": _view("model", valid, ["variant", "seed"], []),
    }
    if record.trials:
        objectives = [f"valid_{legal_key(name)}" for name in record.objectives]
        searched = searched[:_MOST_COLUMNS]
        parallel = {"type": "PARALLEL", "selectedParams": searched, "selectedMetrics": objectives}
        views["trial"] = _view(
            "trial", list(dict.fromkeys(objectives + valid)), searched, [parallel]
        )
    return {VIEW_TAG + kind: view for kind, view in views.items()}


def _scatter(x: str, y: str) -> dict[str, Any]:
    axes = {"xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
    return {"type": "SCATTER", "runsCountToCompare": 1000, **axes}


def _view(
    kind: str, metrics: Sequence[str], params: Sequence[str], charts: Sequence[dict[str, Any]]
) -> str:
    state: dict[str, Any] = {
        "searchFilter": f"tags.kind = '{kind}'",
        # In any order but that of creation, the UI lists runs flat instead of under their parents.
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "selectedColumns": [
            *(f"metrics.`{m}`" for m in metrics),
            *(f"params.`{p}`" for p in params),
        ],
        "runsHiddenMode": "SHOW_ALL",
    }
    if charts:
        section = {"uuid": "simtune", "name": "Figures", "display": True, "isReordered": False}
        placed = {"metricSectionId": "simtune", "deleted": False, "isGenerated": False}
        state["compareRunSections"] = [section]
        state["compareRunCharts"] = [c | placed | {"uuid": f"c{n}"} for n, c in enumerate(charts)]
    return json.dumps({"name": VIEWS[kind], "createdAt": 0, "state": json.dumps(state)})
