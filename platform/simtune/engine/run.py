"""Run a sweep from start to end."""

import contextlib
from collections.abc import Collection

from rich.console import Console

from simtune.engine.driver import Driver
from simtune.engine.local_ray import local_ray
from simtune.engine.progress import ProgressView
from simtune.search.campaign import Campaign
from simtune.search.layout import Layout
from simtune.store.heartbeat import has_driver, sole_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking.process import Tracker


def run_sweep(
    sweep: Sweep, store: Store, use_ray: bool, rerun: Collection[str], console: Console
) -> SweepRecord:
    """Progress goes to `console`. A KeyboardInterrupt is passed on once all is recorded."""
    layout = Layout(sweep)
    store.create()
    if has_driver(store.sweep(sweep.name)):
        console.out(f"Checking whether {sweep.name} is still being run...", highlight=False)
    with sole_driver(store.sweep(sweep.name)):
        campaign = Campaign(sweep, layout, store, rerun)
        for warning in layout.warnings:
            console.out(f"warning: {warning}", style="yellow", highlight=False)
        view = ProgressView(campaign, console)
        driver = Driver(campaign, view.refresh)
        driver.fetch_files()
        driver.write_record(running=True)
        tracker = Tracker(store, sweep.name, sweep.file.tracking.uri)
        try:
            if not campaign.finished:
                with view:
                    _build(driver, use_ray)
        finally:
            record = driver.write_record(running=False)
            if problem := tracker.close():
                console.out(f"warning: {problem}", style="yellow", highlight=False)
    return record


def _build(driver: Driver, use_ray: bool) -> None:
    if not use_ray:
        with contextlib.closing(driver.steps_here()) as steps:
            for _ in steps:
                pass
        return
    with (
        # Whatever it is told, Ray prints its nodes' errors on standard output.
        (driver.campaign.folder.path / "ray.log").open("w", buffering=1, encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
        local_ray(driver.campaign.sweep.file.runtime_env),
    ):
        from simtune.engine.tuner import run_on_ray

        run_on_ray(driver)
    if not driver.campaign.finished:
        raise RuntimeError("Ray Tune ended before the sweep did; run it again to go on")
