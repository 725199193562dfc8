"""A run's first failure: whether it ends the run, and the exception behind it."""

import gc

from simtune.engine.failures import is_out_of_memory
from simtune.scheduling.states import StageStates


class FirstFailure:
    """With `keep`, its exception is held for a debugger while the run goes on."""

    def __init__(self, fail_fast: bool = False, keep: bool = False) -> None:
        self.fail_fast, self._keep = fail_fast, keep
        self.stopped_by: str | None = None
        """What has ended the run, under `fail_fast`."""
        self.stage_id: str | None = None
        self.error: BaseException | None = None
        """Only a stage that is built in this process has one."""
        self._latest: BaseException | None = None
        self._reviewed = 0

    def caught(self, error: BaseException) -> None:
        """Before the scheduler hears of it."""
        self._latest = error

    def review(self, states: StageStates) -> None:
        """After each report."""
        error, self._latest = self._latest, None
        news, self._reviewed = states.failed[self._reviewed :], len(states.failed)
        for entry, attempt, again in news:
            assert attempt.failure
            if self.fail_fast and not again:
                self.error, self.stage_id = error, attempt.id
                self.stopped_by = f"{entry.task.stage.kind} {attempt.id}: {attempt.failure.message}"
            elif error and is_out_of_memory(error):
                # An exception holds its stage's model, and the next attempt needs that room.
                self.error = None
                gc.collect()
            elif self._keep and not again and attempt.failure.cause != "diverged":
                self.error = self.error or error
