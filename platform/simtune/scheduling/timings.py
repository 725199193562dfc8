"""How long each stage takes, going by like stages that were built or rehearsed."""

import contextlib
import functools
import itertools
import statistics
from collections.abc import Iterable, Sequence

from simtune.errors import Damaged
from simtune.scheduling.queue import Entry
from simtune.store.attempts import Point
from simtune.store.files import digest
from simtune.store.keys import Task
from simtune.store.records import Ledger, Timing
from simtune.store.store import Store
from simtune.sweep.resources import Resources


class Timings:
    def __init__(self, store: Store, ledger: Ledger, resources: Resources) -> None:
        self._store, self._ledger, self._resources = store, ledger, resources
        self.rehearsed: dict[str, Timing] = {}
        self.likeness = functools.cache(self._likeness)
        self._form = functools.cache(self._form_of)

    def _likeness(self, task: Task) -> str:
        """Equal for stages that take equally long, apart from their numbers of steps."""
        cpu, gpu, _ = self._resources.of(task.stage)
        return digest([self._form(task), task.stage.cost.own, cpu, gpu])

    def _form_of(self, task: Task) -> str:
        """Equal for stages whose results are equally costly to use."""
        shared = task.stage.cost.shared
        if shared is None:
            shared = {name: value for name, value in task.settings.items() if name != "seed"}
        inputs = {
            name: self._form(item) if isinstance(item, Task) else item.key
            for name, item in task.inputs.items()
        }
        return digest([task.stage.kind, task.stage.build, shared, inputs])

    @functools.cached_property
    def _of_others(self) -> dict[str, Timing]:
        found: dict[str, Timing] = {}
        for folder in self._store.sweep_folders():
            with contextlib.suppress(Damaged):  # another sweep's fault must not stop this one
                found |= folder.ledger().timings
        return found

    def history(self, task: Task) -> Timing | None:
        """The sweep's own comes first."""
        like = self.likeness(task)
        return self._ledger.timings.get(like) or self._of_others.get(like)

    def known(self, task: Task) -> Timing | None:
        return self.history(task) or self.rehearsed.get(self.likeness(task))

    def learn(self, entry: Entry, curve: Sequence[Point]) -> None:
        """From a stage that has just ended. Each counts as much as all before it."""
        if entry.state == "done" and entry.seconds is not None:
            timing, like = _measured(entry, curve, entry.seconds), self.likeness(entry.task)
            self._ledger.timings[like] = _mean([timing, self._ledger.timings.get(like, timing)])

    def of(self, entries: Iterable[Entry], running: Iterable[Entry]) -> dict[Entry, Timing]:
        """Without a like stage, others of its kind stand in. Without those, it is left out."""
        under_way = {
            self.likeness(entry.task): _at_pace(entry, entry.pace, entry.curve[-1].total, 0)
            for entry in running
            if entry.pace and entry.curve
        }
        seen = [*(self.rehearsed | under_way | self._ledger.timings).values()]
        kinds = {
            kind: _mean([t for t in seen if t.kind == kind]) for kind in {t.kind for t in seen}
        }
        found = {
            entry: self.known(entry.task)
            or under_way.get(self.likeness(entry.task))
            or kinds.get(entry.task.stage.kind)
            for entry in entries
        }
        return {entry: timing for entry, timing in found.items() if timing}


def _mean(timings: Sequence[Timing]) -> Timing:
    once, step = map(statistics.fmean, zip(*((t.once, t.step) for t in timings), strict=True))
    return Timing(kind=timings[0].kind, once=once, step=step)


def _at_pace(entry: Entry, pace: float, steps: int, once: float) -> Timing:
    """A training may end before the steps of its `Cost`, and the next is taken to do so too."""
    stage = entry.task.stage
    return Timing(kind=stage.kind, once=once, step=pace * steps / max(1, stage.cost.steps))


def _measured(entry: Entry, curve: Sequence[Point], seconds: float) -> Timing:
    """Loading and validating count once, or a trial of ten steps would mislead about 10,000."""
    last = curve[-1].step if curve else 1
    resumed = max((point.step for point in curve if point.time < entry.began), default=0)
    pairs = [(a, b) for a, b in itertools.pairwise(curve) if resumed < a.step < b.step]
    plain = [(a, b) for a, b in pairs if not b.validation] or pairs
    paces = [(b.time - a.time) / (b.step - a.step) for a, b in plain]
    steps = max(1, last - resumed)
    pace = min(statistics.median(paces or [seconds]), seconds / steps)
    return _at_pace(entry, pace, last, seconds - pace * steps)
