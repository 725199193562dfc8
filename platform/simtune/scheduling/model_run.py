"""One model of a sweep, a search trial or a final, and the scores that it has so far."""

import collections
import functools
import json
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from simtune.scheduling.queue import Entry
from simtune.scheduling.states import StageStates
from simtune.search.plans import searched_rows
from simtune.search.points import Params
from simtune.store.attempts import ID_LENGTH, Attempt
from simtune.store.keys import File, KeyedRow
from simtune.store.records import ModelRecord, RowRecord, State
from simtune.sweep.cells import Cell
from simtune.sweep.load import Model, Sweep


def _mean(rows: Sequence[RowRecord], metrics: Iterable[str]) -> dict[str, float | None]:
    """A mean over only some of the rows would look like the whole, so it is undefined instead."""
    means: dict[str, float | None] = {}
    for name in metrics:
        values = [value for row in rows if (value := row.metrics[name]) is not None]
        means[name] = statistics.fmean(values) if rows and len(values) == len(rows) else None
    return means


def _by_topic(notes: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """Each different text once."""
    texts = collections.defaultdict(list)
    for topic, text in dict.fromkeys(item for each in notes for item in each.items()):
        texts[topic].append(text)
    return texts


def _joined(notes: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {topic: "; ".join(texts) for topic, texts in _by_topic(notes).items()}


class ModelRun:
    def __init__(
        self, states: StageStates, sweep: Sweep, cell: Cell, model: Model, params: Params
    ) -> None:
        self.cell, self.model, self._params = cell, model, dict(params)
        self._states, self._metrics = states, sweep.metrics
        self._latency = sweep.file.search.latency if sweep.file.search else None
        self.entries = [states.entry(task) for task in model.graph.tasks]
        self.training = self.entries[0]

    @property
    def state(self) -> State:
        if failed := self._failed:
            return "diverged" if failed.failure and failed.failure.cause == "diverged" else "failed"
        if all(entry.state == "done" for entry in self.entries):
            return "done"
        return "waiting" if self.training.state == "waiting" else "running"

    @property
    def ended(self) -> bool:
        return self.state not in ("waiting", "running")

    @property
    def error(self) -> str | None:
        if (failed := self._failed) and failed.failure:
            stage = f"{failed.ref.split('/')[0]} {failed.id}"
            return f"{stage}{self.with_params}: {failed.failure.message}"
        return None

    @property
    def with_params(self) -> str:
        """What its grid, variant and search have set, for a message."""
        texts = (f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in self._params.items())
        return f" with {', '.join(texts)}" if self._params else ""

    @property
    def _failed(self) -> Attempt | None:
        return next((entry.cause for entry in self.entries if entry.cause), None)

    def valid_scores(self) -> dict[str, float | None]:
        wanted = searched_rows(self.model.graph.rows, self._latency)
        rows = [row for row in map(self._row, wanted) if row]
        return _mean(rows if len(rows) == len(wanted) else [], self._metrics)

    def _row(self, row: KeyedRow) -> RowRecord | None:
        scores: dict[str, float] = {}
        notes, refs = [], []
        for entry in map(self._states.entry, row.scores):
            if entry.state != "done":
                return None
            assert entry.attempt and entry.attempt.manifest
            scores |= {k: v for k, v in entry.attempt.manifest.metrics.items() if math.isfinite(v)}
            notes.append(entry.attempt.manifest.notes)
            refs.append(entry.attempt.ref)
        return RowRecord(
            split=row.split,
            latency=row.latency,
            metrics={name: scores.get(name) for name in self._metrics},
            attempts=refs,
            notes=_joined(notes),
        )

    def _rows(self) -> list[RowRecord]:
        """The scored rows, and for several test sets their mean as the split `test`."""
        rows = [row for row in map(self._row, self.model.graph.rows) if row]
        tests = {row.split for row in self.model.graph.rows} - {"valid"}
        groups = collections.defaultdict(list)
        for row in rows if len(tests) > 1 and "test" not in tests else ():
            if row.split in tests:
                groups[row.latency].append(row)
        return rows + [
            RowRecord(
                split="test",
                latency=latency,
                metrics=_mean(group, self._metrics),
                attempts=[],
                notes=_joined([row.notes for row in group]),
            )
            for latency, group in groups.items()
            if len(group) == len(tests)
        ]

    @functools.cached_property
    def stages(self) -> list[Entry]:
        """Its model and scorings, and all that these need."""
        tasks = {t.key: t for task in self.model.graph.tasks for t in task.walk()}
        return list(map(self._states.entry, tasks.values()))

    def attempts(self) -> list[str]:
        """Those of its stages. For a stopped training, the one that it would go on from."""
        found = [entry.attempt for entry in self.stages]
        return [attempt.ref for attempt in (*found, self._training_attempt()) if attempt]

    def _training_attempt(self) -> Attempt | None:
        training = self.training
        if training.attempt is None and training.inputs_done:
            return next(iter(self._states.earlier_attempts(training)), None)
        return training.attempt

    def record(self) -> ModelRecord:
        inputs = (item for entry in self.stages for item in entry.task.inputs.values())
        done = (entry.attempt for entry in self.stages if entry.state == "done")
        notes = _by_topic(each.manifest.notes for each in done if each and each.manifest)
        training, attempt = self.training, self._training_attempt()
        trained = attempt if training.state == "done" else None
        return ModelRecord(
            cell=self.cell.name,
            variant=self.cell.variant.name,
            seed=self.model.seed,
            params=self._params,
            settings=self.model.settings,
            key=training.task.key,
            id=trained.id if trained else training.task.key[:ID_LENGTH],
            attempt=attempt.ref if attempt else None,
            state=self.state,
            error=self.error,
            failed_attempt=self._failed.ref if self._failed else None,
            rows=self._rows(),
            valid=self.valid_scores(),
            notes=notes,
            files={item.key: item.name for item in inputs if isinstance(item, File)},
            layers=self.model.layers,
        )
