"""The MLflow runs that a sweep's record stands for.

    sweep                     one run
      trial, model            a run each, with curves under train/ and valid/, and valid_METRIC
        result                under a final model, a run for each latency, with the test metrics

Only results use the metrics' plain names, so plotting one against another gives a paper's figure.
"""

import itertools
import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simtune.store.files import digest
from simtune.store.records import ModelRecord, RowRecord, SearchedRecord, SweepRecord
from simtune.sweep.tree import flatten
from simtune.tracking.attachments import Files
from simtune.tracking.keys import keyed, legal_key, shortened

_STATUS = {"done": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
# One for each curve, where the UI would give each point its own. This is Okabe and Ito's palette.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
_MOST_IN_NAME, _MOST_IN_VALUE = 250, 6000


@dataclass(frozen=True)
class Run:
    identity: str
    """MLflow cannot change a param or take back a value, so it covers all that must stay fixed."""
    parent: str | None
    name: str
    status: str
    tags: dict[str, str]
    trainings: list[str]
    """The attempts that made its models. Like the next two, these are refs."""
    scorings: list[str] = field(default_factory=list)
    curve_of: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)
    reports: Sequence[Files] = ()
    sentences: dict[str, list[str]] = field(default_factory=dict)
    """By test set, the scorings that its table of translations is made from."""

    @cached_property
    def content(self) -> str:
        """A checksum of what may change, apart from its files."""
        return digest([self.status, self.tags, self.metrics, self.trainings, self.scorings])

    @cached_property
    def files(self) -> dict[str, str]:
        """The names of its artifacts, with checksums."""
        files = {name: digest(json.dumps(document)) for name, document in self.documents.items()}
        return files | {name: sha for report in self.reports for name, (_, sha) in report.items()}

    @cached_property
    def files_checksum(self) -> str:
        return digest([self.files, self.sentences] if self.sentences else self.files)


def planned_runs(
    record: SweepRecord, driver_alive: bool, reports: Sequence[Files] = (), text: bool = False
) -> Iterator[Run]:
    """Parents come before their children. With `text`, results have their translations."""
    unfinished = "RUNNING" if driver_alive else "KILLED"
    models = (*record.trials, *record.finals)
    files = {key: name for model in models for key, name in model.files.items()}
    common = {"overrides": shlex.join(record.overrides)}
    about = {"kind": "sweep", "data_checksums": files or None}
    yield Run(
        identity="sweep",
        parent=None,
        name=shortened(record.name, _MOST_IN_NAME),
        status=_STATUS.get(record.state, unfinished),
        tags=_texts((about | common | {"mlflow.note.content": _description(record)}).items()),
        trainings=[model.attempt for model in models if model.attempt],
        scorings=[ref for model in models for ref in model.scorings],
        documents={"sweep.json": record.sweep},
        reports=reports,
    )
    curves = {cell.name: cell.curve for cell in record.cells}
    colours = dict(zip(dict.fromkeys(curves.values()), itertools.cycle(_COLOURS)))
    common |= {f"{name}_scale": scale for name, scale in scales(record).items()}
    for model in models:
        if model.attempt is not None or model.error:
            curve = curves[model.cell]
            tags = common | {"cell": model.cell, "curve": curve, "mlflow.runColor": colours[curve]}
            run = _model_run(model, _STATUS.get(model.state, unfinished), tags)
            yield run
            if model.state == "done":
                yield from _result_runs(model, run, tags, text)


def scales(record: SweepRecord) -> dict[str, str]:
    """MLflow has each metric as it was measured, where tables multiply some."""
    scaled = {name: metric.scale for name, metric in record.metrics.items() if metric.scale != 1}
    return {name: f"×1 here, ×{scale:g} in reports" for name, scale in scaled.items()}


def _model_run(model: ModelRecord, status: str, tags: Mapping[str, Any]) -> Run:
    own: dict[str, Any] = {"kind": "model", "state": model.state, "error": model.error or ""}
    if isinstance(model, SearchedRecord):
        own |= {"kind": "trial", "winner": model.winner, "pareto": model.pareto}
    params = _params(model, {})
    return Run(
        identity=digest([model.key, model.cell, params]),
        parent="sweep",
        name=shortened(model.label, _MOST_IN_NAME),
        status=status,
        tags=_tags(model, {**tags, **own}, {}),
        trainings=[model.attempt] if model.attempt else [],
        curve_of=model.attempt,
        params=params,
        metrics=keyed((f"valid_{name}", value) for name, value in model.valid.items()),
        documents={"config.json": model.settings},
    )


def _result_runs(
    model: ModelRecord, parent: Run, tags: Mapping[str, Any], text: bool
) -> Iterator[Run]:
    by_latency: dict[float | None, dict[str, RowRecord]] = {}
    for row in model.rows:
        if row.split != "valid":
            by_latency.setdefault(row.latency, {})[row.split] = row
    for latency, rows in by_latency.items():
        scorings = {split: row.attempts for split, row in rows.items() if row.attempts}
        headline = rows.pop("test", None) or rows.popitem()[1]
        notes = headline.notes | {
            f"{split}/{topic}": note
            for split, row in rows.items()
            for topic, note in row.notes.items()
            if note != headline.notes.get(topic)
        }
        apart = [(f"{s}/{name}", v) for s, row in rows.items() for name, v in row.metrics.items()]
        metrics = keyed([*headline.metrics.items(), *apart])
        defined = {name: value for name, value in metrics.items() if value is not None}
        at = "" if latency is None else f" latency {latency}"
        yield Run(
            identity=digest([parent.identity, model.id, latency, defined]),
            parent=parent.identity,
            name=shortened(model.label + at, _MOST_IN_NAME),
            status="FINISHED",
            tags=_tags(model, {**tags, "kind": "result"}, notes),
            trainings=parent.trainings,
            scorings=[ref for refs in scorings.values() for ref in refs],
            params=_params(model, {} if latency is None else {"latency": latency}),
            metrics=metrics,
            sentences=scorings if text else {},
        )


def _params(model: ModelRecord, own: Mapping[str, Any]) -> dict[str, str]:
    place = {"variant": model.variant, "seed": model.seed, **own}
    if isinstance(model, SearchedRecord):
        place["trial"] = model.trial
    return _texts([*place.items(), *flatten(model.settings).items()])


def _tags(model: ModelRecord, own: Mapping[str, Any], of_rows: dict[str, str]) -> dict[str, str]:
    # The writer adds `code_version`, which no note may take.
    made = {"model": model.id, "data_checksums": model.files or None, "code_version": None}
    notes = {topic: "; ".join(texts) for topic, texts in model.notes.items()} | of_rows
    return _texts([*own.items(), *made.items(), *notes.items()])


def _texts(items: Iterable[tuple[str, Any]]) -> dict[str, str]:
    values = keyed(items).items()
    return {key: shortened(param_text(v), _MOST_IN_VALUE) for key, v in values if v is not None}


def param_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(param_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def _description(record: SweepRecord) -> str:
    overridden = "**These runs were made with `--set`**: see their tag `overrides`.\n\n"
    return (
        f"{overridden if record.overrides else ''}Filter the runs by their `kind` tag:\n\n"
        "- `tags.kind = 'result'`: a final model at one latency, with its **test** metrics "
        f"({', '.join(f'`{legal_key(name)}`' for name in record.metrics)}).\n"
        "- `tags.kind = 'model'`: a final model, with its curves and `valid_` metrics.\n"
        "- `tags.kind = 'trial'`: a search trial, likewise. A pruned one shows as killed."
    )
