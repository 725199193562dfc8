"""Sweeps of the small recipe in `lab.recipe`, and quick ways to run them."""

import contextlib
import io
import itertools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML

from simtune.cli.main import main
from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.scheduling.scheduler import Scheduler
from simtune.search.layout import Layout
from simtune.store.store import Store
from simtune.stored import result_rows
from simtune.sweep.load import Sweep
from simtune.sweep.origin import check_origin

FOLDER = Path(__file__).parent
TRAINABLE = "lab.recipe:Lab"


def sweep_of(name="lab", **sections):
    """The content of a sweep file. Through `py_modules`, other processes find the recipe too."""
    modules = {"py_modules": [str(FOLDER)]}
    return {"name": name, "trainable": TRAINABLE, "config": {}, "runtime_env": modules} | sections


def write_sweep(folder, name="lab", **sections):
    path = Path(folder) / f"{name}.yaml"
    YAML().dump(sweep_of(name, **sections), path)
    return path


def start(sweep, home, overrides=(), rerun=()):
    """The driver of a sweep, given as a file or a mapping, before anything is built."""
    loaded, store = Sweep(sweep, overrides, home=home), Store(home)
    layout = Layout(loaded)
    check_origin(loaded, store)
    store.create()
    driver = Driver(Scheduler(loaded, layout, store, rerun))
    driver.fetch_files()
    return driver


def run_here(sweep, home, overrides=(), rerun=(), stop_after=None):
    """Run without Ray and MLflow, and return the record. `stop_after` counts reports."""
    driver = start(sweep, home, overrides, rerun)
    with contextlib.closing(InProcess.steps(driver)) as steps:
        for _ in itertools.islice(steps, stop_after):
            pass
    return driver.write_record(running=False)


def qualities(record, split="test", by=("cell",)):
    """The quality in each row of a split, by the given fields, which must tell the rows apart."""
    rows = [row for row in result_rows(record) if row["split"] == split]
    keys = [row[by[0]] if len(by) == 1 else tuple(row[name] for name in by) for row in rows]
    assert len(set(keys)) == len(keys), keys
    return {key: row["quality"] for key, row in zip(keys, rows, strict=True)}


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def cli(*arguments):
    """Run a `simtune` command in this process."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["simtune", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return Outcome(status, out.getvalue(), err.getvalue())
