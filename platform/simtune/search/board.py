"""Which stages are wanted, which of them can start, and what has become of each."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from simtune.errors import StoreError
from simtune.search.reuse import Reuse
from simtune.store.attempts import Attempt, Failure, Point, furthest_first
from simtune.store.keys import Task

_RETRIES = {"crash": 2, "lost": 5}
"""By cause, how often a stage is tried again without reaching a new checkpoint."""


@dataclass(eq=False)
class Entry:
    """One stage on the board."""

    task: Task
    inputs: dict[str, Entry]
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    attempt: Attempt | None = None
    cause: Entry | None = None
    """Once it has failed: itself, or the input whose failure it inherited."""
    failures: collections.Counter[str] = field(default_factory=collections.Counter)
    """By cause, since the checkpoint at step `reached`."""
    reached: int = -1
    urgent: bool = False
    """Whether a search has wanted it. Those go first, since its final models wait for them."""
    needs_files: bool = False
    """Whether its scores alone will not do, as they do for a trial whose model `gc` has freed."""
    curve: list[Point] | None = None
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


class Board:
    def __init__(self, reuse: Reuse) -> None:
        self.reuse, self._store = reuse, reuse.store
        self._entries: dict[str, Entry] = {}
        self._queues = [collections.deque[Entry]() for _ in range(4)]
        self.running: dict[str, Entry] = {}
        self.built: list[tuple[Entry, Attempt]] = []
        self.mishaps: list[tuple[Entry, Attempt, bool]] = []
        """Each attempt of this run that failed, and whether its stage is tried again."""
        self.warnings: list[tuple[Entry, str]] = []
        self.changed: dict[Hashable, None] = {}
        """Owners with news about a stage that they want. Whoever reads it empties it."""

    def entry(self, task: Task) -> Entry:
        if task.key not in self._entries:
            inputs = {n: self.entry(i) for n, i in task.inputs.items() if isinstance(i, Task)}
            entry = self._entries[task.key] = Entry(task, inputs)
            for item in inputs.values():
                item.dependents.append(entry)
            self._look_up(entry)
        return self._entries[task.key]

    def want(self, owner: Hashable, entries: Iterable[Entry], urgent: bool = False) -> None:
        for entry in entries:
            first = not entry.wanted_by or (urgent and not entry.urgent)
            entry.urgent |= urgent
            entry.wanted_by[owner] = None
            if first:
                self.reuse.needed(entry.task)
                self.want(entry, entry.inputs.values(), urgent)
                if entry.state == "waiting" and entry.inputs_done:
                    self._queues[entry.rank].append(entry)

    def release(self, owner: Hashable, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if owner in entry.wanted_by:
                del entry.wanted_by[owner]
                if not entry.wanted_by:
                    self.release(entry, entry.inputs.values())

    def need_files(self, entries: Iterable[Entry]) -> None:
        """Have them built again if their files are gone."""
        for entry in entries:
            entry.needs_files = True
            if self.lacks_files(entry):
                self._reopen(entry)
                self._look_again(entry)

    def lacks_files(self, entry: Entry) -> bool:
        return entry.state == "done" and not (entry.attempt and self.reuse.has_files(entry.attempt))

    def start_next(self) -> Entry | None:
        """Give the next wanted stage whose inputs are done a new attempt."""
        while queue := next(filter(None, self._queues), None):
            entry = queue.popleft()
            if entry.wanted_by and entry.state == "waiting":
                self._look_up(entry)  # another sweep may have built it since
                if entry.state == "waiting":
                    self.need_files(entry.inputs.values())
                if entry.state == "waiting" and entry.inputs_done:
                    entry.state, entry.curve = "running", []
                    entry.attempt = self._store.new_attempt(entry.task.stage.kind, entry.task.key)
                    self.running[entry.task.key] = entry
                    return entry
        return None

    def earlier_attempts(self, entry: Entry) -> list[Attempt]:
        return self.reuse.attempts(entry.task, entry.input_attempts)

    def curve(self, entry: Entry) -> list[Point]:
        """As far as the stage has come, in this run or an earlier one."""
        if entry.curve is None and entry.inputs_done:
            if entry.attempt:
                entry.curve = entry.attempt.curve()
            else:
                saved = furthest_first(self.earlier_attempts(entry))
                entry.curve = next(
                    (s.record.curve for s in saved if s.record and s.whole(False)), None
                )
        return entry.curve or []

    def progress(self, entry: Entry, points: list[Point]) -> None:
        assert entry.curve is not None
        entry.curve += points
        self._tell_owners(entry)

    def stop(self, entry: Entry) -> None:
        """A stage that nobody wants any more was stopped. It could go on from its checkpoint."""
        assert entry.attempt
        del self.running[entry.task.key]
        entry.attempt.trim_checkpoints(1)
        entry.state, entry.attempt = "waiting", None

    def finish(self, entry: Entry, failure: Failure | None = None) -> None:
        """Read the outcome from the store. Without a result there, `failure` says why."""
        assert entry.attempt
        del self.running[entry.task.key]
        attempt = self._store.attempt(entry.attempt.ref)
        if attempt.whole:
            self.built.append((entry, attempt))
            # While it ran, an input may have had to be built again.
            inputs = entry.input_attempts
            if entry.inputs_done and self.reuse.fits(attempt, entry.task, inputs):
                self._settle(entry, attempt)
            else:
                entry.state, entry.attempt = "waiting", None
                self._look_again(entry)
            return
        failure = failure or Failure(cause="crash", message="the stage ended without a result")
        if failure.cause == "disk":
            # Going on would spend a search's budget on trials that never had a chance.
            entry.state, entry.attempt = "waiting", None
            raise StoreError(failure.message)
        self._store.storage.write_record(attempt.folder / "failure.json", failure)
        reached = next((int(s.folder.name) for s in attempt.checkpoints() if s.record), -1)
        if reached > entry.reached:
            entry.reached = reached
            entry.failures.clear()
        entry.failures[failure.cause] += 1
        again = entry.failures[failure.cause] <= _RETRIES.get(failure.cause, 0)
        self.mishaps.append((entry, attempt, again))
        if again:
            entry.state, entry.attempt = "waiting", None
            self._queues[entry.rank].appendleft(entry)
        else:
            self._settle(entry, attempt)

    def _look_up(self, entry: Entry) -> None:
        """Settle a waiting entry if its inputs, or the store, already decide its fate."""
        if cause := next((item.cause for item in entry.inputs.values() if item.cause), None):
            entry.state, entry.cause = "failed", cause
            self._pass_on(entry)
        elif entry.inputs_done:
            known = self.reuse.outcome(entry.task, entry.input_attempts, entry.needs_files)
            if known:
                entry.curve = None
                self._settle(entry, known)

    def _look_again(self, entry: Entry) -> None:
        if entry.state == "waiting":
            self._look_up(entry)
        if entry.state == "waiting" and entry.inputs_done and entry.wanted_by:
            # Finishing what was begun gives a search its scores as early as can be.
            self._queues[entry.rank].appendleft(entry)

    def _reopen(self, entry: Entry) -> None:
        """What rests on it is looked up anew, and stays if it comes out the same."""
        if entry.state == "done":
            entry.state, entry.attempt, entry.curve = "waiting", None, None
            for dependent in entry.dependents:
                self._reopen(dependent)

    def _settle(self, entry: Entry, attempt: Attempt) -> None:
        entry.attempt = attempt
        if attempt.manifest:
            entry.state = "done"
            self.reuse.use(entry.task, attempt)
        else:
            entry.state, entry.cause = "failed", entry
        self._pass_on(entry)

    def _pass_on(self, entry: Entry) -> None:
        self._tell_owners(entry)
        for dependent in reversed(entry.dependents):
            self._look_again(dependent)

    def _tell_owners(self, entry: Entry) -> None:
        self.changed |= {owner: None for owner in entry.wanted_by if not isinstance(owner, Entry)}
