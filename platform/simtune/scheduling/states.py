"""What has become of each stage: found in the store, running, finished, or to be tried again."""

import re
import time
from collections.abc import Callable, Hashable, Iterable

from simtune.errors import StoreError
from simtune.scheduling.queue import Entry, StageQueue
from simtune.scheduling.reuse import Reuse
from simtune.store.attempts import Attempt, Failure, Point, furthest_first
from simtune.store.keys import Task
from simtune.sweep.resources import Need, Resources

_RETRIES = {"crash": 2, "lost": 5}
"""By cause, how often a stage is tried again without reaching a new checkpoint."""


class StageStates:
    """With `fail_fast`, a stage is tried again only if it has lost its worker."""

    def __init__(self, reuse: Reuse, resources: Resources, fail_fast: bool = False) -> None:
        self.reuse, self._store = reuse, reuse.store
        self._retries = _RETRIES | ({"crash": 0} if fail_fast else {})
        self._entries: dict[str, Entry] = {}
        self.queue = StageQueue(reuse.needed, resources)
        self.running: dict[str, Entry] = {}
        self.built: list[tuple[Entry, Attempt]] = []
        self.failed: list[tuple[Entry, Attempt, bool]] = []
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

    def need_files(self, entries: Iterable[Entry]) -> None:
        """Have them built again if their files are gone."""
        for entry in entries:
            entry.needs_files = True
            if self.lacks_files(entry):
                self._reopen(entry)
                self._look_again(entry)

    def lacks_files(self, entry: Entry) -> bool:
        return entry.state == "done" and not (entry.attempt and self.reuse.has_files(entry.attempt))

    def start_next(self, fits: Callable[[Need], bool]) -> Entry | None:
        """Give the next wanted stage that has its inputs, and room, a new attempt."""
        while entry := self.queue.pop(fits):
            self._look_up(entry)  # another sweep may have built it since
            if entry.state == "waiting":
                self.need_files(entry.inputs.values())
            if entry.ready:
                entry.state, entry.curve, entry.began = "running", [], time.time()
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
        entry.reset()

    def finish(self, entry: Entry, failure: Failure | None = None) -> None:
        """Read the outcome from the store. Without a result there, `failure` says why."""
        assert entry.attempt
        del self.running[entry.task.key]
        attempt = self._store.attempt(entry.attempt.ref)
        if attempt.whole:
            entry.seconds = time.time() - entry.began
            self.built.append((entry, attempt))
            # While it ran, an input may have had to be built again.
            inputs = entry.input_attempts
            if entry.inputs_done and self.reuse.fits(attempt, entry.task, inputs):
                self._settle(entry, attempt)
            else:
                entry.reset()
                self._look_again(entry)
            return
        failure = failure or Failure(cause="crash", message="the stage ended without a result")
        if failure.cause == "disk":
            # Going on would spend a search's budget on trials that never had a chance.
            entry.reset()
            raise StoreError(failure.message)
        self._store.storage.write_record(attempt.folder / "failure.json", failure)
        again = self._count_failure(entry, attempt, failure)
        self.failed.append((entry, attempt, again))
        if again:
            entry.reset()
            self.queue.put_first(entry)
        else:
            self._settle(entry, attempt)

    def _count_failure(self, entry: Entry, attempt: Attempt, failure: Failure) -> bool:
        """Says whether the stage is tried again."""
        reached = next((int(s.folder.name) for s in attempt.checkpoints() if s.record), -1)
        if reached > entry.reached:
            entry.reached, entry.last_error = reached, None
            entry.failures.clear()
        entry.failures[failure.cause] += 1
        if failure.cause == "crash":
            # Its own folder, and the addresses of objects, differ each time.
            error = re.sub(rf"{attempt.folder.name}|\b0x[0-9a-fA-F]{{8,}}", "", failure.message)
            if error == entry.last_error:
                return False
            entry.last_error = error
        return entry.failures[failure.cause] <= self._retries.get(failure.cause, 0)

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
        if entry.ready and entry.wanted_by:
            # Finishing what was begun gives a search its scores as early as can be.
            self.queue.put_first(entry)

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
            entry.state, entry.cause = "failed", attempt
        self._pass_on(entry)

    def _pass_on(self, entry: Entry) -> None:
        self._tell_owners(entry)
        for dependent in reversed(entry.dependents):
            self._look_again(dependent)

    def _tell_owners(self, entry: Entry) -> None:
        self.changed |= {owner: None for owner in entry.wanted_by if not isinstance(owner, Entry)}
