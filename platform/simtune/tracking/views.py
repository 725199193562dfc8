"""Saved views for MLflow's UI, whose own default shows no metric and folds the runs away.

The UI keeps each view in an experiment tag. A version that cannot read one shows its default.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from simtune.store.records import SweepRecord
from simtune.tracking.keys import legal_key
from simtune.tracking.layout import param_text, scales

VIEW_TAG = "mlflow.sharedViewState."
VIEWS = {"result": "Test results", "model": "Final models", "trial": "Search trials"}
_MOST_COLUMNS = 12  # of each sort
_MOST_CHARACTERS = 5000
_NARROWEST, _WIDEST = 100, 600

Columns = dict[str, int]
"""In their order, with their widths in pixels."""


def view_tags(record: SweepRecord) -> dict[str, str]:
    """A view for each kind of run that the sweep has. Long names leave room for fewer columns."""
    for columns in range(_MOST_COLUMNS, 0, -1):
        views = _views(record, columns)
        if all(len(view) <= _MOST_CHARACTERS for view in views.values()):
            break
    return {VIEW_TAG + kind: view for kind, view in views.items()}


def _views(record: SweepRecord, columns: int) -> dict[str, str]:
    names = [name for name, m in record.metrics.items() if not (m.footnote or m.table)][:columns]
    latency = next((name for name, m in record.metrics.items() if m.latency), None)
    figures = [_scatter(record, latency, name) for name in names[:4] if latency and name != latency]
    scaled = {f"{name}_scale": [text] for name, text in scales(record).items() if name in names}
    remarks = _columns(
        "tags", scaled | ({"overrides": record.overrides} if record.overrides else {})
    )
    variant = {"variant": [cell.variant for cell in record.cells]}

    def metrics(prefix: str, names: Sequence[str]) -> Columns:
        return _columns("metrics", {prefix + name: [] for name in names}) | remarks

    views = {
        "result": _view(
            "result", _columns("params", variant | {"latency": []}) | metrics("", names), figures
        ),
        "model": _view(
            "model", _columns("params", variant | {"seed": []}) | metrics("valid_", names), []
        ),
    }
    if record.trials:
        objectives = list(record.objectives)[:columns]
        keys = list(dict.fromkeys(key for trial in record.trials for key in trial.params))[:columns]
        values = {key: [param_text(t.params.get(key)) for t in record.trials] for key in keys}
        shown = _columns("tags", {"winner": [], "state": []}) | _columns("params", values)
        parallel = {
            "type": "PARALLEL",
            "selectedParams": [legal_key(key) for key in keys],
            "selectedMetrics": [legal_key(f"valid_{name}") for name in objectives],
        }
        views["trial"] = _view("trial", shown | metrics("valid_", objectives + names), [parallel])
    return views


def _columns(sort: str, texts: Mapping[str, Sequence[str]]) -> Columns:
    """Each is wide enough for its name and its texts, of which East Asian letters count twice."""
    return {
        f"{sort}.`{legal_key(name)}`": min(
            max(_NARROWEST, 50 + 7 * max(map(cell_len, [name, *own]))), _WIDEST
        )
        for name, own in texts.items()
    }


def _scatter(record: SweepRecord, x: str, y: str) -> dict[str, Any]:
    title = f"{y} against {x}"
    if scale := scales(record).get(y):
        title += f" ({y} is {scale})"
    axes = {
        axis: {"key": legal_key(name), "type": "METRIC"}
        for axis, name in (("xaxis", x), ("yaxis", y))
    }
    return {"type": "SCATTER", "runsCountToCompare": 1000, "displayName": title, **axes}


def _view(kind: str, columns: Columns, charts: Sequence[dict[str, Any]]) -> str:
    state: dict[str, Any] = {
        "searchFilter": f"tags.kind = '{kind}'",
        # In any order but that of creation, the UI lists runs flat instead of under their parents.
        "orderByKey": "tags.`winner`" if kind == "trial" else "tags.`mlflow.runName`",
        "orderByAsc": kind != "trial",
        "selectedColumns": list(columns),
        "columnOrder": list(columns),
        "columnWidths": columns,
        "runsHiddenMode": "SHOW_ALL",
    }
    if charts:
        section = {"uuid": "simtune", "name": "Figures", "display": True, "isReordered": False}
        placed = {"metricSectionId": "simtune", "deleted": False, "isGenerated": False}
        state["compareRunSections"] = [section]
        state["compareRunCharts"] = [c | placed | {"uuid": f"c{n}"} for n, c in enumerate(charts)]
    return json.dumps({"name": VIEWS[kind], "createdAt": 0, "state": json.dumps(state)})
