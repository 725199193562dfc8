"""Which code made a run, and when it was worked on, from the store's attempts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from simtune.errors import Damaged
from simtune.store.store import Store
from simtune.tracking.layout import Run


@dataclass(frozen=True)
class _Work:
    code: str | None
    inputs: list[str]
    spans: list[tuple[float, float]]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._codes: dict[str, str | None] = {}
        self._finished: dict[str, _Work] = {}

    def code_version(self, run: Run) -> str:
        """That of its trainings, which may be older than the driver's."""
        for ref in run.trainings:
            self._codes[ref] = self._codes.get(ref) or self._work(ref).code
        return "; ".join(sorted({code for ref in run.trainings if (code := self._codes[ref])}))

    def time(self, run: Run) -> tuple[float | None, float]:
        """When its first stage began, and for how many seconds any of them ran."""
        if run.parent is None:
            refs = self._with_inputs([*run.trainings, *run.scorings])
        elif run.scorings:
            refs = self._built_on(run.trainings, run.scorings)
        else:
            refs = run.trainings
        spans = sorted(span for ref in refs for span in self._work(ref).spans)
        seconds, reached = 0.0, -math.inf
        for start, end in spans:
            seconds += max(0, end - max(start, reached))
            reached = max(reached, end)
        return (spans[0][0] if spans else None), seconds

    def _with_inputs(self, refs: Iterable[str]) -> list[str]:
        """Each after its inputs."""
        found: dict[str, None] = {}

        def visit(ref: str) -> None:
            if ref not in found:
                for each in self._work(ref).inputs:
                    visit(each)
                found[ref] = None

        for ref in refs:
            visit(ref)
        return list(found)

    def _built_on(self, trainings: list[str], scorings: list[str]) -> list[str]:
        """The stages from a model to its scores, such as decoding."""
        keys, found = set(map(_key, trainings)), list(scorings)
        for ref in self._with_inputs(scorings):
            if not keys.isdisjoint(map(_key, self._work(ref).inputs)):
                keys.add(_key(ref))
                found.append(ref)
        return found

    def _work(self, ref: str) -> _Work:
        try:
            return self._finished.get(ref) or self._read(ref)
        except Damaged:  # the sweep's run rests on every attempt, and all others on that run
            return _Work(None, [], [])

    def _read(self, ref: str) -> _Work:
        attempt = self._store.attempt(ref)
        if (about := attempt.about) is None:
            return _Work(None, [], [])
        spans, curve = [(about.started, about.started + attempt.seconds())], attempt.curve()
        if curve and curve[0].time < about.started:
            # It was resumed, and shares its first point with the attempts before it.
            for other in self._store.attempts(about.kind, about.key):
                if other.about and other.about.started < about.started:
                    points = other.curve()
                    if points and points[0].time == curve[0].time:
                        spans.append((other.about.started, points[-1].time))
        work = _Work(about.environment.get("code"), list(about.input_stages.values()), spans)
        if attempt.manifest:
            self._finished[ref] = work
        return work


def _key(ref: str) -> str:
    return ref.rpartition("/")[0]
