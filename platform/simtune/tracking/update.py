"""What commands call to bring MLflow up to date."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from simtune.credentials import public_address, redact
from simtune.errors import Damaged
from simtune.installed import registered
from simtune.store.heartbeat import has_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking.attachments import has_page, keep_report
from simtune.tracking.destination import Destination
from simtune.tracking.outdated import outdated_sweeps
from simtune.tracking.process import Tracker


@dataclass(frozen=True)
class Outcome:
    name: str
    uri: str | None
    error: str | None


@contextlib.contextmanager
def tracked(store: Store, sweep: Sweep, idle: bool, warn: Callable[[str], None]) -> Iterator[None]:
    """Follow a run, whose first record is written. One that is `idle` will build nothing.

    A run that comes to its end gets a report, which is made while the writer catches up.
    """
    destination = Destination.of_sweep(store, sweep)
    if idle:
        yield
        _add_report(store, sweep.name, destination, warn)
        for problem in _send(store, [sweep.name], destination).values():
            warn(problem)
        return
    tracker = Tracker(store, [sweep.name], destination, follow=True)
    try:
        yield
        tracker.hurry()
        _add_report(store, sweep.name, destination, warn)
    finally:
        for problem in tracker.close().values():
            warn(problem)


def _add_report(
    store: Store, name: str, destination: Destination, warn: Callable[[str], None]
) -> None:
    """In the driver, which has imported most of what that takes, or will for its summary."""
    try:
        record, text = store.read_sweep(name, latest=True), destination.takes_text(store)
        if record.state not in ("done", "failed") or not any(m.rows for m in record.models):
            return
        if has_page(store, record, private=text):
            return
        write = registered("views")["attachments"].load()
        with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
            write(record, store.address, Path(scratch), with_text=text)
            keep_report(store, [record], Path(scratch), private=text)
    except Exception as error:
        warn(
            f"MLflow gets no report ({redact(repr(error))}). The store has every result, and "
            "`simtune report` tries again."
        )


def sync(store: Store, names: Sequence[str], uri: str | None) -> list[Outcome]:
    """To `uri`, or else each record to the MLflow that it last used. Each gets one writer."""
    wanted: dict[str, tuple[Destination, dict[str, None]]] = {}
    outcomes = []
    for name in names:
        try:
            records = store.sweep(store.read_sweep(name).name).records()
        except Damaged as error:
            outcomes.append(Outcome(name, uri and public_address(uri), str(error)))
            continue
        for record in records:
            given = uri and Destination(uri, named=True, takes_all=True)
            destination = given or Destination.of_record(store, record)
            wanted.setdefault(destination.uri, (destination, {}))[1][record.name] = None
    for destination, sweeps in wanted.values():
        busy = "it is running, and its driver writes to MLflow; sync it later"
        problems = {name: busy for name in sweeps if has_driver(store.sweep(name))}
        problems |= _send(store, [name for name in sweeps if name not in problems], destination)
        address = public_address(destination.uri)
        outcomes += [Outcome(name, address, problems.get(name)) for name in sweeps]
    return outcomes


def attach(store: Store, records: Sequence[SweepRecord], folder: Path) -> str | None:
    """Log a report on these records to the first one's run. Returns what went wrong."""
    keep_report(store, records, folder)
    record = records[0]
    # The writer of a running sweep sends it itself.
    if has_driver(store.sweep(record.name)):
        return None
    return _send(store, [record.name], Destination.of_record(store, record)).get(record.name)


def _send(store: Store, names: list[str], destination: Destination) -> dict[str, str]:
    names = outdated_sweeps(store, names, destination)
    return Tracker(store, names, destination).close() if names else {}
