"""What commands call to bring MLflow up to date."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from simtune.store.heartbeat import has_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking.attachments import keep_attachments
from simtune.tracking.embedded import is_in_step
from simtune.tracking.process import Tracker, recorded_uri, would_lend_login


@contextlib.contextmanager
def tracked(store: Store, sweep: Sweep, idle: bool, warn: Callable[[str], None]) -> Iterator[None]:
    """Follow a run, whose first record is written. One that is `idle` will build nothing."""
    if idle and not sweep.tracking_uri and is_in_step(store, store.read_sweep(sweep.name)):
        yield
        return
    tracker = Tracker(store, sweep.name, sweep.tracking_uri)
    try:
        yield
    finally:
        if problem := tracker.close():
            warn(problem)


def attach(store: Store, record: SweepRecord, folder: Path) -> str | None:
    """Log a folder's files to a sweep's run. Returns what went wrong, if anything did."""
    sweep, uri = store.sweep(record.name), recorded_uri(store, record)
    keep_attachments(sweep, folder)
    if would_lend_login(store, uri):
        return (
            f"your MLflow login was not sent to {uri}, which the store names; `simtune sync` does"
        )
    # The writer of a running sweep sends them itself.
    return None if has_driver(sweep) else Tracker(store, record.name, uri).close()
