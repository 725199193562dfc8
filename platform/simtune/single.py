"""Build one model of a recipe in this process, for a trainable in a user's own Tuner."""

from collections.abc import Generator, Mapping
from typing import Any

from simtune.engine.driver import Driver
from simtune.search.campaign import Campaign
from simtune.search.layout import Layout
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
        loaded, store = Sweep(alone, validation_only=True, home=home), Store(home)
        layout = Layout(loaded)
        store.create()
        self.metrics = tuple(loaded.metrics)
        self._driver = Driver(Campaign(loaded, layout, store, dry=True), records=False)

    def validations(self) -> Generator[tuple[int, dict[str, float]], None, None]:
        """Build it, and yield each validation's step and metrics. A stored curve is replayed."""
        campaign = self._driver.campaign
        training = campaign.cells[0].finals[0].training
        steps, last = self._driver.steps_here(), 0
        try:
            while True:
                for point in campaign.board.curve(training):
                    metrics = {
                        name.removeprefix("valid/"): value
                        for name, value in point.metrics.items()
                        if name.startswith("valid/")
                    }
                    if metrics and last < point.step < point.total:
                        last = point.step
                        yield last, metrics
                if next(steps, None) is None:
                    return
        finally:
            steps.close()

    def result(self) -> ModelRecord:
        return self._driver.write_record(running=False).finals[0]
