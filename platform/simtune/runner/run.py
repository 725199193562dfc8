"""Run a sweep from start to end."""

import contextlib
import shutil
import threading
from collections.abc import Collection

from rich.console import Console

from simtune.engine import cluster
from simtune.engine.executor import Executor, InProcess, RayTune
from simtune.errors import InputError, StoreError, is_disk_full
from simtune.runner.driver import Driver
from simtune.runner.failures import FirstFailure
from simtune.runner.progress import ProgressView
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.heartbeat import has_heartbeat, sole_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.origin import check_origin
from simtune.tracking.update import tracked


class _FailedFast(Exception):
    """Ends the executor."""


def run_sweep(
    sweep: Sweep,
    store: Store,
    use_ray: bool,
    rerun: Collection[str],
    console: Console,
    address: str | None,
    first: FirstFailure,
) -> SweepRecord:
    """Progress goes to `console`. A KeyboardInterrupt is passed on once all is recorded.

    `simtune stop` ends it in the same way. If a failure ends it, `first` says so.
    """
    asked_to_stop = threading.Event()

    def on_change() -> None:
        view.refresh()
        first.review(scheduler.states)
        if first.stopped_by:
            raise _FailedFast
        if asked_to_stop.is_set() and not scheduler.finished:
            console.out("Stopping, as `simtune stop` has asked.", highlight=False)
            raise KeyboardInterrupt

    def warn(text: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may have hung up
            console.out(f"warning: {text}", style="yellow", highlight=False)

    if address and not use_ray:
        raise InputError("--no-ray builds the stages in this process; leave out --address")
    if address := address or (cluster.default_address() if use_ray else None):
        cluster.check_address(address)
    executor: Executor = (
        RayTune(sweep, store, address, warn) if use_ray else InProcess(first.caught)
    )
    layout = Layout(sweep)
    check_origin(sweep, store)
    store.create()
    if has_heartbeat(store.sweep(sweep.name)):
        console.out(f"Checking whether {sweep.name} is still being run...", highlight=False)
    try:
        with sole_driver(store.sweep(sweep.name), asked_to_stop.set) as still_ours:
            scheduler = Scheduler(sweep, layout, store, rerun, fail_fast=first.fail_fast)
            for warning in layout.warnings:
                warn(warning)
            view = ProgressView(scheduler, console)
            driver = Driver(scheduler, on_change, guard=still_ours, time_left=view.time_left)
            driver.fetch_files()
            record = driver.write_record(running=not scheduler.finished)
            with tracked(store, sweep, scheduler.finished, warn):
                if not scheduler.finished:
                    try:
                        with view.shown(), contextlib.suppress(_FailedFast):
                            executor.run(driver)
                    finally:
                        shutil.rmtree(scheduler.folder.cache, ignore_errors=True)
                        record = driver.write_record(running=False)
    except OSError as error:
        if is_disk_full(error):
            raise StoreError.disk_full(store.address) from None
        raise
    if not (scheduler.finished or first.stopped_by):
        raise RuntimeError("the executor ended before the sweep did; run it again to go on")
    return record
