"""One model on the board, a search trial or a final, and the scores that it has so far."""

import collections
import functools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from simtune.search.board import Board, Entry
from simtune.store.attempts import ID_LENGTH, Attempt
from simtune.store.keys import File, KeyedRow
from simtune.store.records import ModelRecord, RowRecord, State
from simtune.sweep.cells import Cell
from simtune.sweep.load import Model


def searched_rows(rows: Iterable[KeyedRow], latency: float | None) -> list[KeyedRow]:
    """The validation rows that an objective averages. A model's only row always counts."""
    valid = [row for row in rows if row.split == "valid"]
    return (
        valid if latency is None or len(valid) == 1 else [r for r in valid if r.latency == latency]
    )


def _mean(rows: Sequence[RowRecord], metrics: Iterable[str]) -> dict[str, float | None]:
    """A mean over only some of the rows would look like the whole, so it is undefined instead."""
    means: dict[str, float | None] = {}
    for name in metrics:
        values = [value for row in rows if (value := row.metrics[name]) is not None]
        means[name] = statistics.fmean(values) if rows and len(values) == len(rows) else None
    return means


def _joined(notes: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """By topic, each different text once."""
    texts: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for topic, text in (item for each in notes for item in each.items()):
        texts[topic][text] = None
    return {topic: "; ".join(found) for topic, found in texts.items()}


class Candidate:
    def __init__(
        self,
        board: Board,
        model: Model,
        params: Mapping[str, Any],
        metrics: Sequence[str],
        latency: float | None,
    ) -> None:
        self.model, self.params = model, dict(params)
        self._board, self._metrics, self._latency = board, metrics, latency
        self.entries = [board.entry(task) for task in model.graph.tasks]
        self.training = self.entries[0]

    @property
    def state(self) -> State:
        if cause := self._cause:
            assert cause.attempt and cause.attempt.failure
            return "diverged" if cause.attempt.failure.cause == "diverged" else "failed"
        if all(entry.state == "done" for entry in self.entries):
            return "done"
        return "waiting" if self.training.state == "waiting" else "running"

    @property
    def error(self) -> str | None:
        cause = self._cause
        if cause is None:
            return None
        assert cause.attempt and cause.attempt.failure
        return f"{cause.task.stage.kind} {cause.attempt.id}: {cause.attempt.failure.message}"

    @property
    def _cause(self) -> Entry | None:
        return next((entry.cause for entry in self.entries if entry.cause), None)

    def valid_scores(self) -> dict[str, float | None]:
        wanted = searched_rows(self.model.graph.rows, self._latency)
        rows = [row for row in map(self._row, wanted) if row]
        return _mean(rows if len(rows) == len(wanted) else [], self._metrics)

    def _row(self, row: KeyedRow) -> RowRecord | None:
        scores: dict[str, float] = {}
        notes, refs = [], []
        for entry in map(self._board.entry, row.scores):
            if entry.state != "done":
                return None
            assert entry.attempt and entry.attempt.manifest
            scores |= {k: v for k, v in entry.attempt.manifest.metrics.items() if math.isfinite(v)}
            notes.append(entry.attempt.manifest.notes)
            refs.append(entry.attempt.ref)
        metrics = {name: scores.get(name) for name in self._metrics}
        return RowRecord(
            split=row.split,
            latency=row.latency,
            metrics=metrics,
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
        return list(map(self._board.entry, tasks.values()))

    def attempts(self) -> list[str]:
        """Those of its stages. For a stopped training, the one that it would go on from."""
        found = [entry.attempt for entry in self.stages]
        return [attempt.ref for attempt in (*found, self._training_attempt()) if attempt]

    def _training_attempt(self) -> Attempt | None:
        training = self.training
        if training.attempt is None and training.inputs_done:
            return next(iter(self._board.earlier_attempts(training)), None)
        return training.attempt

    def record(self, cell: Cell) -> ModelRecord:
        notes: dict[str, list[str]] = {}
        files: dict[str, str] = {}
        for entry in self.stages:
            files |= {i.key: i.name for i in entry.task.inputs.values() if isinstance(i, File)}
            if entry.state == "done" and entry.attempt and entry.attempt.manifest:
                for topic, text in entry.attempt.manifest.notes.items():
                    notes[topic] = list(dict.fromkeys([*notes.get(topic, []), text]))
        training, cause, attempt = self.training, self._cause, self._training_attempt()
        return ModelRecord(
            cell=cell.name,
            variant=cell.variant.name,
            seed=self.model.seed,
            params=self.params,
            settings=self.model.settings,
            key=training.task.key,
            id=attempt.id
            if attempt and training.state == "done"
            else training.task.key[:ID_LENGTH],
            attempt=attempt.ref if attempt else None,
            state=self.state,
            error=self.error,
            failed_attempt=cause.attempt.ref if cause and cause.attempt else None,
            rows=self._rows(),
            valid=self.valid_scores(),
            notes=notes,
            files=files,
        )
