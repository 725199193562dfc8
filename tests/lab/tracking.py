"""Write a sweep to a real MLflow in this process, and read it back."""

import contextlib
import sqlite3
import threading
from pathlib import Path

from simtune.tracking.database import embedded_uri
from simtune.tracking.destination import Destination
from simtune.tracking.experiments import planned_experiments
from simtune.tracking.mirror import Mirror
from simtune.tracking.writer import connect, follow

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}}


def runs(client, name, kind=None):
    experiment = client.get_experiment_by_name(name).experiment_id
    found = client.search_runs([experiment], f"tags.kind = '{kind}'" if kind else "")
    assert len({(run.info.run_name, run.data.tags["kind"]) for run in found}) == len(found)
    return {run.info.run_name: run for run in found}


def history(client, run, name):
    return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, name)]


def embedded(store):
    return Destination(embedded_uri(store), takes_all=True)


def mirror(client, store, record, alive=False):
    for planned in planned_experiments(store, record.name, embedded(store), alive):
        assert Mirror(store, *connect(store, client.tracking_uri)).update(planned) is None


def write(store, name, uri):
    """What a writer does, in this process. Returns its problem."""
    gone = threading.Event()
    gone.set()
    return follow(store, name, Destination(uri, takes_all=True), gone, threading.Event())


def copy_database(store, folder):
    """Making MLflow's tables takes seconds."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        contextlib.closing(sqlite3.connect(store.home / "mlflow.db")) as source,
        contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as copy,
    ):
        source.backup(copy)


def report(folder, **files):
    for name, text in files.items():
        (folder / "report").mkdir(parents=True, exist_ok=True)
        (folder / "report" / name).write_text(text)
    return folder / "report"


def files(client, name):
    [sweep] = runs(client, name, "sweep").values()
    folder = Path(client.download_artifacts(sweep.info.run_id, ""))
    return {file.name: file.read_text() for file in folder.iterdir() if file.name != "sweep.json"}
