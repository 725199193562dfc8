"""The MLflow runs that a sweep's record stands for.

    sweep                     one run
      trial, model            a run each, with curves under train/ and valid/, and valid_METRIC
        result                under a final model, a run for each latency, with the test metrics

Only results use the metrics' plain names, so plotting one against another gives a paper's figure.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from simtune.store.files import digest
from simtune.store.records import ModelRecord, SearchedRecord, SweepRecord
from simtune.sweep.tree import flatten

_STATUS = {"done": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
# One for each curve, where the UI would give each point its own. This is Okabe and Ito's palette.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")


@dataclass(frozen=True)
class Run:
    identity: str
    """MLflow cannot change a param or take back a value, so it covers all that must stay fixed."""
    parent: str | None
    name: str
    status: str
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curve_of: str | None = None
    """An attempt's ref."""
    documents: dict[str, Any] = field(default_factory=dict)


def legal_key(key: str) -> str:
    return re.sub(r"[^\w\-./ ]|\.(?=\.)", "_", key)[:250]


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {legal_key(key): _text(v)[:6000] for key, v in values.items() if v is not None}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def _defined(metrics: Mapping[str, float | None], prefix: str = "") -> dict[str, float]:
    return {legal_key(prefix + name): v for name, v in metrics.items() if v is not None}


def planned_runs(record: SweepRecord, driver_alive: bool) -> Iterator[Run]:
    """Parents come before their children."""
    unfinished = "RUNNING" if driver_alive else "KILLED"
    files = {key: name for m in (*record.trials, *record.finals) for key, name in m.files.items()}
    about = {"kind": "sweep", "code_version": record.code, "data_checksums": files or None}
    yield Run(
        identity="sweep",
        parent=None,
        name=record.name,
        status=_STATUS.get(record.state, unfinished),
        tags=_texts(about | {"mlflow.note.content": _description(record)}),
        documents={"sweep.json": record.sweep},
    )
    for model in (*record.trials, *record.finals):
        if model.attempt is not None or model.error:
            yield from _model_runs(record, model, _STATUS.get(model.state, unfinished))


def _model_runs(record: SweepRecord, model: ModelRecord, status: str) -> Iterator[Run]:
    cell = next(cell for cell in record.cells if cell.name == model.cell)
    place = {"variant": model.variant, "seed": model.seed}
    tags: dict[str, Any] = {topic: "; ".join(texts) for topic, texts in model.notes.items()}
    tags |= {"cell": model.cell, "curve": cell.curve}
    tags |= {"model": model.id, "code_version": record.code, "data_checksums": model.files or None}
    own: dict[str, Any] = {"kind": "model", "state": model.state, "error": model.error or ""}
    name = f"{model.cell} seed {model.seed}"
    if isinstance(model, SearchedRecord):
        name = f"{model.cell} trial {model.trial}"
        place["trial"] = model.trial
        own |= {"kind": "trial", "winner": model.winner, "pareto": model.pareto}
    params = _texts(flatten(model.settings) | place)
    run = Run(
        identity=digest([model.key, model.cell, params]),
        parent="sweep",
        name=name,
        status=status,
        tags=_texts(tags | own),
        params=params,
        metrics=_defined(model.valid, "valid_"),
        curve_of=model.attempt,
        documents={"config.json": model.settings},
    )
    yield run
    tests = [row for row in model.rows if row.split != "valid"] if model.state == "done" else []
    curves = list(dict.fromkeys(cell.curve for cell in record.cells))
    colour = _COLOURS[curves.index(cell.curve) % len(_COLOURS)]
    for latency in dict.fromkeys(row.latency for row in tests):
        rows = {row.split: row for row in tests if row.latency == latency}
        headline = rows.pop("test", None) or rows.popitem()[1]
        metrics = _defined(headline.metrics)
        for split, row in rows.items():
            metrics |= _defined(row.metrics, f"{split}/")
        yield Run(
            identity=digest([run.identity, model.id, latency, metrics]),
            parent=run.identity,
            name=name if latency is None else f"{name} latency {latency}",
            status="FINISHED",
            tags=_texts(tags | {"kind": "result", "mlflow.runColor": colour}),
            params=params | _texts({"latency": latency}),
            metrics=metrics,
        )


def _description(record: SweepRecord) -> str:
    return (
        "Filter the runs by their `kind` tag:\n\n"
        "- `tags.kind = 'result'`: a final model at one latency, with its **test** metrics "
        f"({', '.join(f'`{name}`' for name in record.metrics)}).\n"
        "- `tags.kind = 'model'`: a final model, with its curves and `valid_` metrics.\n"
        "- `tags.kind = 'trial'`: a search trial, likewise. A pruned one shows as killed."
    )
