"""The stages that some models still need."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass

from simtune.scheduling.queue import Entry
from simtune.scheduling.states import StageStates
from simtune.sweep.load import Model


@dataclass(frozen=True)
class Work:
    entries: list[Entry]
    evaluations: int
    """Rows: a model on a split at a latency."""

    @property
    def trainings(self) -> int:
        return sum(entry.task.stage.training for entry in self.entries)

    @property
    def kinds(self) -> dict[str, int]:
        return dict(collections.Counter(entry.task.stage.kind for entry in self.entries))


def work_for(states: StageStates, models: Iterable[Model]) -> Work:
    """Each stage counts once, however many models share it."""
    entries: dict[Entry, None] = {}
    rows = set()
    for model in models:
        tasks = (t for task in model.graph.tasks for t in task.walk())
        entries |= {e: None for e in map(states.entry, tasks) if e.state in ("waiting", "running")}
        for row in model.graph.rows:
            if any(states.entry(task) in entries for task in row.scores):
                rows.add(tuple(task.key for task in row.scores))
    pending = list(entries)
    while pending:  # a model that `gc` has freed is trained again if something needs it
        freed = [e for e in pending.pop().inputs.values() if e not in entries]
        pending += (freed := [e for e in freed if states.lacks_files(e)])
        entries |= dict.fromkeys(freed)
    return Work(list(entries), len(rows))
