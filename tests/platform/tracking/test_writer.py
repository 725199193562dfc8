"""The writer process and `simtune sync`, when MLflow or the store is at fault."""

import os
import socket
import subprocess
import sys
import time

import psutil
from mlflow import MlflowClient

from lab import cli, run_here, sweep_of, write_sweep
from lab.tracking import copy_database, embedded, runs, write
from simtune.store.store import Store
from simtune.tracking.database import embedded_uri
from simtune.tracking.destination import Destination
from simtune.tracking.experiments import planned_experiments
from simtune.tracking.mirror import Mirror
from simtune.tracking.process import Tracker


def test_an_unreachable_server_is_a_warning_without_its_password(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        warning = Tracker(store, ["lab"], Destination(uri, takes_all=True)).close()["lab"]
    assert "MLflow is not up to date" in warning and "secret" not in warning


def test_a_silent_server_stalls_no_training_and_sync_fills_mlflow_in_later(client, store, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        path = write_sweep(tmp_path, "late", config={"train.rate": 7}, tracking={"uri": uri})
        command = [sys.executable, "-m", "simtune", "run", path, "--home", store.home, "--no-ray"]
        # With this, one request to the silent server would outlast the test.
        patient = os.environ | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "100000"}
        run = subprocess.Popen(command, env=patient, stderr=subprocess.PIPE, text=True)
        while run.poll() is None and getattr(store.sweep("late").record(), "state", "") != "done":
            time.sleep(0.2)
    assert "`simtune sync` fills MLflow in" in run.communicate()[1] and run.returncode == 0
    assert cli("sync", "late", "--home", store.home, "--uri", embedded_uri(store)).status == 0
    assert runs(client, "late", "result")["default seed 1 latency 0"].data.metrics["quality"] == 129


def test_a_killed_writer_is_replaced_and_a_doubled_run_is_dropped(client, store):
    [sweep] = runs(client, "lab", "sweep").values()
    client.create_run(sweep.info.experiment_id, tags=sweep.data.tags, run_name="lab")
    others = psutil.Process().children()
    tracker = Tracker(store, ["lab"], embedded(store), follow=True)
    [writer] = [child for child in psutil.Process().children() if child not in others]
    writer.kill()
    assert tracker.close() == {}
    [kept] = runs(client, "lab", "sweep").values()
    assert kept.info.status == "FINISHED"
    parents = {run.data.tags["mlflow.parentRunId"] for run in runs(client, "lab", "model").values()}
    assert parents == {kept.info.run_id}


def test_a_finished_sweep_opens_mlflow_only_if_something_has_changed(tmp_path, monkeypatch):
    store, writers, begin = Store(tmp_path), [], Tracker._start
    monkeypatch.setattr(Tracker, "_start", lambda self: writers.append(1) or begin(self))
    command = ("run", write_sweep(tmp_path), "--no-ray", "--home", tmp_path)
    assert (cli(*command).status, cli(*command).status, len(writers)) == (0, 0, 1)
    run_here(sweep_of("another"), tmp_path)
    assert write(Store(tmp_path), "another", embedded_uri(store)) is None
    synced = cli("sync", "--home", tmp_path, "--json").json()
    assert [(s["name"], s["error"]) for s in synced] == [("another", None), ("lab", None)]
    assert len(writers) == 1
    client = MlflowClient(embedded_uri(store))
    client.delete_run(runs(client, "lab", "model")["default seed 1"].info.run_id)
    assert cli(*command).status == 0 and len(writers) == 2
    assert list(runs(client, "lab", "model")) == ["default seed 1"]


def test_what_mlflow_refuses_keeps_no_other_run_out(client, store, tmp_path):
    (tmp_path / "file").touch()
    client.create_experiment("refused", (tmp_path / "file" / "below").as_uri())
    record = run_here(sweep_of("refused", seeds=[1, 2], config={"train.rate": 13}), store.home)
    planned = next(planned_experiments(store, "refused", embedded(store), False))
    planned.runs[1].params["a=b"] = "refused"
    assert "a=b" in Mirror(store, client, None).update(planned)
    assert (
        runs(client, "refused", "result")["default seed 2 latency 0"].data.metrics["quality"] == 154
    )
    assert "takes no files" in write(store, record.name, client.tracking_uri)
    assert len(runs(client, "refused", "model")) == 2
    assert {run.info.status for run in runs(client, "refused").values()} == {"FINISHED"}


def test_a_record_goes_only_to_the_mlflow_that_it_used(tmp_path):
    run_here(sweep_of(), tmp_path)
    run_here(sweep_of(), tmp_path, ["seeds=[2]", "tracking.uri=https://lab.example"])
    planned = planned_experiments(Store(tmp_path), "lab", Destination("https://lab.example"), False)
    assert [experiment.name for experiment in planned] == ["lab --set"]


def test_a_damaged_sweep_keeps_no_other_from_being_synced(store, tmp_path):
    for name in ("damaged", "sound"):
        run_here(sweep_of(name), tmp_path)
    assert write(Store(tmp_path), "sound", embedded_uri(store)) is None
    (tmp_path / "sweeps" / "damaged" / "sweep.json").write_text("{")
    said = cli("sync", "--home", tmp_path, "--uri", embedded_uri(store))
    assert said.status == 1 and "sound is up to date" in said.out and "error: damaged" in said.err


def test_a_store_that_may_only_be_read_is_synced_elsewhere(store, tmp_path):
    home, own = tmp_path / "home", tmp_path / "own"
    run_here(sweep_of("archived"), home)
    copy_database(store, own)
    # Root would write whatever the modes say.
    drop = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    sync = [*drop, sys.executable, "-m", "simtune", "sync", "--home", home, "--uri"]
    subprocess.run(["chmod", "-R", "a-w", home], check=True)
    try:
        done = subprocess.run([*sync, embedded_uri(Store(own))], capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", home], check=True)
    assert done.returncode == 0, done.stderr
    [model] = runs(MlflowClient(embedded_uri(Store(own))), "archived", "model").values()
    assert (own / "mlflow-artifacts" / model.info.run_id / "artifacts" / "config.json").is_file()
