"""MLflow, for real, as a view of the store."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
from mlflow import MlflowClient

from lab import cli, run_here, start, sweep_of, write_sweep
from simtune import stored
from simtune.store.store import Store
from simtune.tracking.embedded import embedded_uri
from simtune.tracking.layout import planned_runs
from simtune.tracking.mirror import Mirror
from simtune.tracking.process import Tracker, recorded_uri

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}}
VARIANTS = {"plain": {"boost.enabled": False}, "50% [λ]": {}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"))
    (store.home / "level").write_text("0")
    config = {"data": str(store.home / "level"), "tests": {"news (A)": 100, "talks": 200}}
    sweep = sweep_of(config=config, variants=VARIANTS, search=SEARCH, evaluate={"latency": [0, 1]})
    run_here(sweep, store.home)
    assert Tracker(store, "lab", None).close() is None
    return store


@pytest.fixture(scope="module")
def client(store):
    return MlflowClient(embedded_uri(store))


def runs(client, name, kind=None):
    experiment = client.get_experiment_by_name(name).experiment_id
    found = client.search_runs([experiment], f"tags.kind = '{kind}'" if kind else "")
    assert len({(run.info.run_name, run.data.tags["kind"]) for run in found}) == len(found)
    return {run.info.run_name: run for run in found}


def history(client, run, name):
    return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, name)]


def mirror(client, store, record, alive=False):
    view = Mirror(client, store, record.name, (store.home / "artifacts").as_uri())
    view.update(planned_runs(record, alive), complete=record.state == "done")


def test_the_layout(client):
    [sweep] = runs(client, "lab", "sweep").values()
    trials, models, results = (runs(client, "lab", kind) for kind in ("trial", "model", "result"))
    assert (len(trials), len(models), len(results)) == (2, 2, 4)
    for run in (*trials.values(), *models.values()):
        assert run.data.tags["mlflow.parentRunId"] == sweep.info.run_id
        assert "quality" not in run.data.metrics
    assert {run.info.status for run in runs(client, "lab").values()} == {"FINISHED"}
    assert [trials[f"50% [λ] trial {n}"].data.tags["winner"] for n in (0, 1)] == ["false", "true"]

    model, result = models["50% [λ] seed 1"], results["50% [λ] seed 1 latency 1"]
    assert history(client, model, "valid/quality") == [(1, 4), (2, 7), (3, 10), (4, 13)]
    assert model.data.metrics["valid_quality"] == 13.5
    assert result.data.tags["mlflow.parentRunId"] == model.info.run_id
    expected = {"quality": 164, "news _A_/quality": 114, "talks/quality": 214}
    assert expected.items() <= result.data.metrics.items()
    expected = {"variant": "50% [λ]", "seed": "1", "latency": "1", "boost.weight": "2.0"}
    assert expected.items() <= result.data.params.items()

    checksum_of_0 = "5feceb66ffc86f38d952786c6d696c79c2dbc239dd4e91b46729d73a27fb57e9"
    assert json.loads(model.data.tags["data_checksums"]) == {checksum_of_0: "level"}
    assert "+" in model.data.tags["code_version"]
    with open(client.download_artifacts(model.info.run_id, "config.json")) as file:  # noqa: PTH123
        assert json.load(file)["boost"]["weight"] == 2


def test_a_live_then_interrupted_then_resumed_training_is_one_run(client, store):
    sweep = sweep_of("resumed", config={"train.rate": 3})
    driver = start(sweep, store.home)
    steps = driver.steps_here()
    for _ in range(3):
        next(steps)
    mirror(client, store, driver.write_record(running=True), alive=True)
    [live] = runs(client, "resumed", "model").values()
    assert (live.info.status, history(client, live, "valid/quality")) == (
        "RUNNING",
        [(1, 4), (2, 7)],
    )
    steps.close()
    mirror(client, store, store.read_sweep("resumed"))  # as after a killed driver
    assert {run.info.status for run in runs(client, "resumed").values()} == {"KILLED"}

    for _ in range(2):
        mirror(client, store, run_here(sweep, store.home))
        [done] = runs(client, "resumed", "model").values()
        assert (done.info.run_id, done.info.status) == (live.info.run_id, "FINISHED")
        assert history(client, done, "valid/quality") == [(1, 4), (2, 7), (3, 10), (4, 13)]
        assert history(client, done, "valid_quality") == [(0, 13)]


def test_a_step_that_was_sent_unrecorded_and_then_trained_again_is_one_point(client, store):
    sweep = sweep_of("repeated", config={"train.rate": 11, "train.keep_last": 2})
    record = run_here(sweep, store.home, stop_after=3)
    mirror(client, store, record)
    [model] = runs(client, "repeated", "model").values()
    # As if the writer had been killed before it noted step 2, and the worker before it saved it.
    tag = "mlflow.simtune.curve"
    client.set_tag(model.info.run_id, tag, model.data.tags[tag].replace("@2", "@1"))
    store.attempt(record.finals[0].attempt).checkpoints()[0].record_file.unlink()
    mirror(client, store, run_here(sweep, store.home))
    assert history(client, model, "valid/quality") == [(1, 12), (2, 23), (3, 34), (4, 45)]


def test_a_new_winner_and_a_dropped_variant_leave_no_stale_result(client, store):
    def results(**sections):
        mirror(client, store, run_here(sweep_of("edited", **sections), store.home))
        return {
            n: run.data.metrics["quality"] for n, run in runs(client, "edited", "result").items()
        }

    variants = {"a": {}, "b": {"boost.enabled": False}}
    first = results(variants=variants, search=SEARCH | {"trials": 1})
    assert first == {"a seed 1 latency 0": 109, "b seed 1 latency 0": 105}
    client.delete_experiment(client.get_experiment_by_name("edited").experiment_id)
    assert results(variants={"a": {}}, search=SEARCH) == {"a seed 1 latency 0": 113}
    assert results(variants=variants, search=SEARCH) == first | {"a seed 1 latency 0": 113}


def test_a_rebuilt_training_replaces_its_curve(client, store):
    sweep = sweep_of("rebuilt", config={"train.rate": 5})
    for rerun in ((), ["training"]):
        mirror(client, store, run_here(sweep, store.home, rerun=rerun))
    [model], [result] = (runs(client, "rebuilt", kind).values() for kind in ("model", "result"))
    assert len(history(client, model, "train/loss")) == 4
    assert result.data.tags["mlflow.parentRunId"] == model.info.run_id


def test_a_failed_model_shows_its_cause(client, store):
    sweep = sweep_of("broken", config={"fault": {"kind": "crash"}})
    mirror(client, store, run_here(sweep, store.home))
    [model] = runs(client, "broken", "model").values()
    assert model.info.status == "FAILED" and "the flask broke" in model.data.tags["error"]


def test_an_unreachable_server_is_a_warning_without_its_password(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        warning = Tracker(store, "lab", uri).close()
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


def test_attachments_go_to_the_mlflow_that_the_sweep_used(client, store, tmp_path):
    run_here(sweep_of("elsewhere", tracking={"uri": embedded_uri(store)}), tmp_path / "home")
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "table.txt").write_text("105")
    assert (
        stored.attach(
            stored.read_sweep("elsewhere", tmp_path / "home"),
            tmp_path / "report",
            tmp_path / "home",
        )
        is None
    )
    [sweep] = runs(client, "elsewhere", "sweep").values()
    assert "table.txt" in [file.path for file in client.list_artifacts(sweep.info.run_id)]


def test_a_killed_writer_is_replaced_and_a_doubled_run_is_dropped(client, store):
    [sweep] = runs(client, "lab", "sweep").values()
    client.create_run(sweep.info.experiment_id, tags=sweep.data.tags, run_name="lab")
    others = psutil.Process().children()
    tracker = Tracker(store, "lab", None)
    [writer] = [child for child in psutil.Process().children() if child not in others]
    writer.kill()
    assert tracker.close() is None
    [kept] = runs(client, "lab", "sweep").values()
    assert kept.info.status == "FINISHED"
    parents = {run.data.tags["mlflow.parentRunId"] for run in runs(client, "lab", "model").values()}
    assert parents == {kept.info.run_id}


def test_ui_serves_the_store_and_stops_with_its_server(store):
    for name in ("uvicorn", "mlflow", "fastapi", "sitecustomize"):
        (store.home / f"{name}.py").write_text("raise SystemExit('code in the store has run')")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "simtune", "ui", "--home", store.home, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert any("viewStateShareKey=result" in line for line in ui.stdout)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            path = "api/2.0/mlflow/experiments/get-by-name?experiment_name=lab"
            with direct.open(f"http://127.0.0.1:{port}/{path}") as reply:
                assert json.load(reply)["experiment"]["name"] == "lab"
        finally:
            ui.send_signal(signal.SIGTERM)
    assert ui.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_two_stores_keep_their_own_runs_on_one_server(store, client, tmp_path):
    for seed in (1, 2):
        run_here(sweep_of("shared", seeds=[seed]), tmp_path / str(seed))
        assert Tracker(Store(tmp_path / str(seed)), "shared", embedded_uri(store)).close() is None
    assert sorted(runs(client, "shared", "model")) == ["default seed 1", "default seed 2"]


def test_a_finished_sweep_opens_mlflow_only_if_something_has_changed(tmp_path, monkeypatch):
    store, writers, begin = Store(tmp_path), [], Tracker._start
    monkeypatch.setattr(Tracker, "_start", lambda self: writers.append(1) or begin(self))
    command = ("run", write_sweep(tmp_path), "--no-ray", "--home", tmp_path)
    assert (cli(*command).status, cli(*command).status, len(writers)) == (0, 0, 1)
    client = MlflowClient(embedded_uri(store))
    client.delete_run(runs(client, "lab", "model")["default seed 1"].info.run_id)
    assert cli(*command).status == 0 and len(writers) == 2
    assert list(runs(client, "lab", "model")) == ["default seed 1"]


def test_a_login_does_not_follow_the_address_in_a_store(tmp_path, monkeypatch):
    run_here(sweep_of(tracking={"uri": f"sqlite:///{tmp_path}/theirs.db"}), tmp_path / "home")
    (tmp_path / "report").mkdir()
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "mine")
    assert "was not sent" in stored.attach(
        stored.read_sweep("lab", tmp_path / "home"), tmp_path / "report", tmp_path / "home"
    )
    assert not (tmp_path / "theirs.db").exists()


def test_a_sweep_that_used_the_embedded_database_keeps_to_it(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///another.db")
    assert recorded_uri(store, store.read_sweep("lab")) == embedded_uri(store)
