"""Which stages are wanted, by whom, and which of them starts next."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from simtune.recipe import Latency
from simtune.store.attempts import Attempt, Point
from simtune.store.keys import Task
from simtune.sweep.resources import Need, Resources


@dataclass(eq=False)
class Entry:
    """A stage in the graph of all that a sweep has asked for."""

    task: Task
    inputs: dict[str, Entry]
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    attempt: Attempt | None = None
    cause: Attempt | None = None
    """Once it has failed: its own attempt, or that of the input whose failure it inherited."""
    failures: collections.Counter[str] = field(default_factory=collections.Counter)
    """By cause, since the checkpoint at step `reached`."""
    reached: int = -1
    last_error: str | None = None
    """The latest that it has raised since then."""
    urgent: bool = False
    """Whether a search has wanted it. Those go first, since its final models wait for them."""
    needs_files: bool = False
    """Whether its scores alone will not do, as they do for a trial whose model `gc` has freed."""
    curve: list[Point] | None = None
    curves: dict[str, Latency] = field(default_factory=dict)
    """Those that pruners want it to report, beside its own validation."""
    began: float = 0
    seconds: float | None = None
    """From being handed out to its result, if this run has built it."""
    dependents: list[Entry] = field(default_factory=list)
    wanted_by: dict[Hashable, None] = field(default_factory=dict)
    """Owners, and wanted entries that need this one. A dict, so that its order repeats."""

    @property
    def rank(self) -> int:
        """The lowest starts first. Behind the trainings, a shared judge would hold up every row."""
        return (0 if self.urgent else 2) + self.task.stage.training

    @property
    def input_attempts(self) -> dict[str, Attempt]:
        """The stages that it is built from, once they are all done."""
        return {name: entry.attempt for name, entry in self.inputs.items() if entry.attempt}

    @property
    def inputs_done(self) -> bool:
        return all(entry.state == "done" for entry in self.inputs.values())

    @property
    def ready(self) -> bool:
        return self.state == "waiting" and self.inputs_done

    @property
    def pace(self) -> float | None:
        """Seconds a step, while it runs."""
        recent = [point for point in self.curve or [] if point.time >= self.began]
        if self.state != "running" or not recent or recent[-1].step == recent[0].step:
            return None
        return (recent[-1].time - recent[0].time) / (recent[-1].step - recent[0].step)

    def reset(self) -> None:
        self.state, self.attempt = "waiting", None


class StageQueue:
    """`on_wanted` hears of each stage that comes to be wanted."""

    def __init__(self, on_wanted: Callable[[Task], None], resources: Resources) -> None:
        self._on_wanted, self._resources = on_wanted, resources
        self._lines: dict[tuple[int, Need], collections.deque[Entry]] = {}
        """By rank and need, so that a stage without room holds up only its like."""

    def _line(self, entry: Entry) -> collections.deque[Entry]:
        place = entry.rank, self._resources.of(entry.task.stage)
        return self._lines.setdefault(place, collections.deque())

    def want(self, owner: Hashable, entries: Iterable[Entry], urgent: bool = False) -> None:
        for entry in entries:
            first = not entry.wanted_by or (urgent and not entry.urgent)
            entry.urgent |= urgent
            entry.wanted_by[owner] = None
            if first:
                self._on_wanted(entry.task)
                self.want(entry, entry.inputs.values(), urgent)
                if entry.ready:
                    self._line(entry).append(entry)

    def release(self, owner: Hashable, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if owner in entry.wanted_by:
                del entry.wanted_by[owner]
                if not entry.wanted_by:
                    self.release(entry, entry.inputs.values())

    def put_first(self, entry: Entry) -> None:
        self._line(entry).appendleft(entry)

    def pop(self, fits: Callable[[Need], bool]) -> Entry | None:
        for (_, need), waiting in sorted(self._lines.items()):
            while waiting and fits(need):
                entry = waiting.popleft()
                if entry.wanted_by and entry.state == "waiting":
                    return entry
        return None
