"""The MLflow experiments that a sweep stands for: one for each of its records.

A later run with `--set` has its own, so that no filter or chart mixes it with the file's runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from simtune.store.files import digest
from simtune.store.store import Store
from simtune.tracking.attachments import current_reports
from simtune.tracking.destination import Destination
from simtune.tracking.keys import shortened
from simtune.tracking.layout import Run, planned_runs
from simtune.tracking.logged import LoggedRun
from simtune.tracking.views import view_tags

MARK = "mlflow.simtune.sweep"
_MOST_IN_NAME = 240  # of 256, which leaves room for a number


@dataclass(frozen=True)
class Experiment:
    name: str
    mark: str
    """The tag that it is found by, since its name may be taken, or changed by a user."""
    runs: list[Run]
    tags: dict[str, str]
    complete: bool

    def has_no_room_for(self, unplanned: LoggedRun) -> bool:
        """An incomplete sweep may yet come to want a run, but never one with other overrides."""
        overrides = unplanned.tags.get("overrides", "")
        return self.complete or overrides != self.runs[0].tags["overrides"]


def titles(sweep: str) -> list[tuple[str, str]]:
    """The name and the mark for the record that commands show, and for a later one."""
    names = (sweep, f"{sweep} --set")
    return [(shortened(name, _MOST_IN_NAME), digest([sweep, n])) for n, name in enumerate(names)]


def planned_experiments(
    store: Store, sweep: str, destination: Destination, driver_alive: bool
) -> Iterator[Experiment]:
    records = store.sweep(sweep).records() or [store.read_sweep(sweep)]
    for number, (name, mark) in enumerate(titles(sweep)):
        if number == len(records):
            yield Experiment(name, mark, runs=[], tags={}, complete=True)
        elif destination.takes(store, record := records[number]):
            alive = driver_alive and record is records[-1]
            text = destination.takes_text(store)
            runs = list(planned_runs(record, alive, current_reports(store, record, text), text))
            complete = not alive and record.state in ("done", "failed")
            yield Experiment(name, mark, runs, view_tags(record), complete)
