"""Build one model of a recipe in this process, for a trainable in a user's own Tuner."""

import contextlib
from collections.abc import Generator, Mapping
from typing import Any

from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.heartbeat import sole_driver
from simtune.store.records import ModelRecord
from simtune.store.store import Home, Store
from simtune.sweep.cells import DEFAULT_VARIANT
from simtune.sweep.load import Sweep


class SingleModel:
    """The one model of a sweep without grid, variants or search, scored on validation only.

    Its stages are shared with every sweep through the store, but no sweep is recorded.
    """

    def __init__(self, sweep: Mapping[str, Any], home: Home = None) -> None:
        alone = {**sweep, "variants": {DEFAULT_VARIANT: {}}}
        self._sweep, self._store = Sweep(alone, validation_only=True, home=home), Store(home)
        self._layout = Layout(self._sweep)
        self._store.create()
        self.metrics = tuple(self._sweep.metrics)

    def validations(self) -> Generator[tuple[int, dict[str, float]], None, None]:
        """Build it, and yield each validation's step and metrics. A stored curve is replayed."""
        with contextlib.ExitStack() as stack:
            folder = self._store.new_tuner_folder()
            stack.callback(self._store.storage.remove, folder.path)
            stack.enter_context(sole_driver(folder))  # which keeps `gc` away
            scheduler = Scheduler(self._sweep, self._layout, self._store, dry=True)
            self._driver = Driver(scheduler, records=False)
            training, last = scheduler.cells[0].finals[0].training, 0
            steps = stack.enter_context(contextlib.closing(InProcess.steps(self._driver)))
            while True:
                for point in scheduler.states.curve(training):
                    if point.validation and last < point.step < point.total:
                        last = point.step
                        yield last, point.validation
                if next(steps, None) is None:
                    return

    def result(self) -> ModelRecord:
        """Once `validations` has ended."""
        return self._driver.write_record(running=False).finals[0]
