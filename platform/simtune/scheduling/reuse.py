"""Which of the store's attempts a sweep may take for a stage."""

import collections
import contextlib
from collections.abc import Iterable, Iterator, Mapping

from simtune.errors import Damaged
from simtune.store.attempts import Attempt
from simtune.store.keys import Task
from simtune.store.records import Ledger
from simtune.store.removal import being_removed
from simtune.store.store import Store

Inputs = Mapping[str, Attempt]
"""By name, the results that a stage is to be built from."""


class Reuse:
    """`run` stands for the run's overrides, as in the ledger."""

    def __init__(self, store: Store, ledger: Ledger, run: str = "") -> None:
        self.store, self._ledger = store, ledger
        self._distrusted = _by_key(ledger.distrusted)
        self._to_rerun = _by_key(ledger.rerun.get(run, ()))
        self._removal = being_removed(store)
        self._contents: dict[str, str | None] = {}

    def needed(self, task: Task) -> None:
        """`--rerun` sets aside only what its sweep needs. Other attempts stay good for it."""
        if refs := self._to_rerun.pop(task.key, None):
            self._ledger.distrusted += sorted(refs - self._distrusted[task.key])
            self._distrusted[task.key] |= refs

    def set_aside(self, task: Task) -> list[str]:
        """The attempts at this stage, or at one that it needs, that `--rerun` has set aside."""
        return sorted({ref for t in task.walk() for ref in self._distrusted.get(t.key, ())})

    def attempts(self, task: Task, inputs: Inputs) -> list[Attempt]:
        """Those built from the very bytes that this sweep uses, the newest first."""
        found = self.store.attempts(task.stage.kind, task.key)
        return [attempt for attempt in found if self.fits(attempt, task, inputs)]

    def outcome(self, task: Task, inputs: Inputs, with_files: bool) -> Attempt | None:
        """The attempt that has finished this stage, or else one that shows that it diverges.

        Its scores are good even if `gc` has freed its files, so these count only `with_files`.
        """
        for attempt in self._finished(task, inputs):
            if not with_files or self.has_files(attempt):
                return attempt
        attempts = self.attempts(task, inputs)
        return next((a for a in attempts if a.failure and a.failure.cause == "diverged"), None)

    def use(self, task: Task, attempt: Attempt) -> None:
        """The sweep keeps to it from now on."""
        self._ledger.attempts[task.key] = attempt.ref

    def has_files(self, attempt: Attempt) -> bool:
        return attempt.ref not in self._removal.emptied and attempt.whole

    def fits(self, attempt: Attempt, task: Task, inputs: Inputs) -> bool:
        barred = self._distrusted.get(task.key, ()), self._to_rerun.get(task.key, ())
        if any(attempt.ref in refs for refs in (*barred, self._removal.removed)):
            return False
        about = attempt.about
        return about is not None and all(
            about.inputs[name] == used.ref or self._content(about.inputs[name]) == used.content
            for name, used in inputs.items()
        )

    def _finished(self, task: Task, inputs: Inputs) -> Iterator[Attempt]:
        """The one that the sweep has used comes first, and then those that have their files."""
        if ref := self._ledger.attempts.get(task.key):
            used = self.store.attempt(ref)
            if self.fits(used, task, inputs) and used.manifest:
                yield used
        finished = [attempt for attempt in self.attempts(task, inputs) if attempt.manifest]
        yield from sorted(finished, key=lambda attempt: not self.has_files(attempt))

    def _content(self, ref: str) -> str | None:
        if ref not in self._contents:
            self._contents[ref] = None
            with contextlib.suppress(Damaged):  # this sweep has another in its place
                self._contents[ref] = self.store.attempt(ref).content
        return self._contents[ref]


def _by_key(refs: Iterable[str]) -> dict[str, set[str]]:
    found = collections.defaultdict(set)
    for ref in refs:
        found[ref.split("/")[1]].add(ref)
    return found
