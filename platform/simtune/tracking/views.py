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
    figures = [_scatter(latency, name) for name in names[:4] if latency and name != latency]
    scaled = scales(record)
    title = "; ".join(["Figures", *(f"{n} is {scaled[n]}" for n in names if n in scaled)])
    variant = {"variant": [cell.variant for cell in record.cells]}

    def view(kind: str, first: Columns, metrics: list[str], charts: list[dict[str, Any]]) -> str:
        prefix = "" if kind == "result" else "valid_"
        tags = {f"{name}_scale": [scaled[name]] for name in metrics if name in scaled}
        tags |= {"overrides": record.overrides} if record.overrides else {}
        measured = _columns("metrics", {prefix + name: [] for name in metrics})
        return _view(kind, first | measured | _columns("tags", tags), title, charts)

    views = {
        "result": view("result", _columns("params", variant | {"latency": []}), names, figures),
        "model": view("model", _columns("params", variant | {"seed": []}), names, []),
    }
    if record.trials:
        objectives = list(record.objectives)[:columns]
        keys = list(dict.fromkeys(key for trial in record.trials for key in trial.params))[:columns]
        # Of a float, the first digits will do.
        values = {
            key: [
                param_text(v)
                for t in record.trials
                if not isinstance(v := t.params.get(key), float)
            ]
            for key in keys
        }
        first = _columns("tags", {"winner": [], "state": []}) | _columns("params", values)
        parallel = {
            "type": "PARALLEL",
            "selectedParams": [legal_key(key) for key in keys],
            "selectedMetrics": [legal_key(f"valid_{name}") for name in objectives],
        }
        views["trial"] = view("trial", first, objectives + names, [parallel])
    return views


def _columns(sort: str, texts: Mapping[str, Sequence[str]]) -> Columns:
    return {f"{sort}.`{legal_key(name)}`": _width([name, *own]) for name, own in texts.items()}


def _width(texts: Sequence[str]) -> int:
    """An East Asian letter is twice as wide as others."""
    return min(max(_NARROWEST, 50 + 7 * max(map(cell_len, texts))), _WIDEST)


def _scatter(x: str, y: str) -> dict[str, Any]:
    axes = {
        "xaxis": {"key": legal_key(x), "type": "METRIC"},
        "yaxis": {"key": legal_key(y), "type": "METRIC"},
    }
    return {"type": "SCATTER", "runsCountToCompare": 1000, **axes}


def _view(kind: str, columns: Columns, title: str, charts: Sequence[dict[str, Any]]) -> str:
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
        section = {"uuid": "simtune", "name": title, "display": True, "isReordered": False}
        section |= {"columns": len(charts)} if len(charts) < 3 else {}
        placed = {"metricSectionId": "simtune", "deleted": False, "isGenerated": False}
        state["compareRunSections"] = [section]
        state["compareRunCharts"] = [c | placed | {"uuid": f"c{n}"} for n, c in enumerate(charts)]
    return json.dumps({"name": VIEWS[kind], "createdAt": 0, "state": json.dumps(state)})
