"""Run a sweep from start to end."""

import contextlib
import socket
import sys
from collections.abc import Callable, Collection

from rich.console import Console

from simtune.credentials import RedactedLog
from simtune.engine import cluster
from simtune.engine.driver import Driver
from simtune.engine.local_ray import local_ray
from simtune.engine.progress import ProgressView
from simtune.errors import InputError, StoreError, is_disk_full
from simtune.search.campaign import Campaign
from simtune.search.layout import Layout
from simtune.store.heartbeat import has_heartbeat, sole_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.origin import check_origin
from simtune.tracking.update import tracked


def run_sweep(
    sweep: Sweep,
    store: Store,
    use_ray: bool,
    rerun: Collection[str],
    console: Console,
    address: str | None = None,
) -> SweepRecord:
    """Progress goes to `console`. A KeyboardInterrupt is passed on once all is recorded."""

    def warn(text: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may have hung up
            console.out(f"warning: {text}", style="yellow", highlight=False)

    if address and not use_ray:
        raise InputError("--no-ray builds the stages in this process; leave out --address")
    if address := address or (cluster.default_address() if use_ray else None):
        cluster.check_address(address)
    layout = Layout(sweep)
    check_origin(sweep, store)
    store.create()
    if has_heartbeat(store.sweep(sweep.name)):
        console.out(f"Checking whether {sweep.name} is still being run...", highlight=False)
    try:
        with sole_driver(store.sweep(sweep.name)) as still_ours:
            campaign = Campaign(sweep, layout, store, rerun)
            for warning in layout.warnings:
                warn(warning)
            view = ProgressView(campaign, console)
            driver = Driver(campaign, view.refresh, guard=still_ours)
            driver.fetch_files()
            record = driver.write_record(running=not campaign.finished)
            with tracked(store, sweep, campaign.finished, warn):
                if not campaign.finished:
                    try:
                        with view:
                            _build(driver, use_ray, address, warn)
                    finally:
                        record = driver.write_record(running=False)
    except OSError as error:
        if is_disk_full(error):
            raise StoreError.disk_full(store.address, socket.gethostname()) from None
        raise
    return record


def _build(driver: Driver, use_ray: bool, address: str | None, warn: Callable[[str], None]) -> None:
    if not use_ray:
        with contextlib.closing(driver.steps_here()) as steps:
            for _ in steps:
                pass
        return
    campaign, sweep = driver.campaign, driver.campaign.sweep
    cluster.check_runtime(sweep.file.runtime_env)
    joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    with contextlib.ExitStack() as stack:
        # Whatever it is told, Ray prints its nodes' errors on standard output.
        log = campaign.folder.path / "ray.log"
        stack.callback(campaign.store.storage.update, log)
        stack.enter_context(contextlib.redirect_stdout(stack.enter_context(RedactedLog(log))))
        if address and not joined:
            runtime_env = sweep.file.runtime_env | {"py_modules": sweep.own_modules()}
            stack.enter_context(cluster.attached_ray(address, runtime_env))
        elif not joined:
            stack.enter_context(local_ray(sweep.file.runtime_env))
        driver.on_cluster = bool(address or joined)
        if warning := cluster.check_resources(sweep, may_grow=driver.on_cluster):
            warn(warning)
        if driver.on_cluster:
            cluster.check_nodes(sweep, campaign.store)
            driver.fetch_files()
        from simtune.engine.tuner import run_on_ray

        run_on_ray(driver)
    if not campaign.finished:
        raise RuntimeError("Ray Tune ended before the sweep did; run it again to go on")
