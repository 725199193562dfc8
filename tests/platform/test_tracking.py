"""MLflow, for real, as a view of the store."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import requests
from mlflow import MlflowClient
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from lab import cli, run_here, start, sweep_of, write_sweep
from simtune import stored
from simtune.engine.executor import InProcess
from simtune.store.store import Store
from simtune.tracking import follow
from simtune.tracking.attachments import keep_report
from simtune.tracking.database import embedded_uri
from simtune.tracking.destination import Destination
from simtune.tracking.experiments import planned_experiments
from simtune.tracking.keys import legal_key
from simtune.tracking.layout import planned_runs
from simtune.tracking.mirror import Mirror
from simtune.tracking.outdated import outdated_sweeps
from simtune.tracking.process import Tracker

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2]}}}
VARIANTS = {"plain": {"boost.enabled": False}, "50% [λ]": {}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"))
    (store.home / "level").write_text("0")
    config = {"data": str(store.home / "level"), "tests": {"news (A)": 100, "talks": 200}}
    sweep = sweep_of(config=config, variants=VARIANTS, search=SEARCH, evaluate={"latency": [0, 1]})
    run_here(sweep, store.home)
    umask = os.umask(0o002)
    assert Tracker(store, ["lab"], embedded(store)).close() == {}
    os.umask(umask)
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


def embedded(store):
    return Destination(embedded_uri(store), takes_all=True)


def mirror(client, store, record, alive=False):
    for planned in planned_experiments(store, record.name, embedded(store), alive):
        assert Mirror(store, *follow.connect(store, client.tracking_uri)).update(planned) is None


def write(store, name, uri):
    """What a writer does, in this process. Returns its problem."""
    gone = threading.Event()
    gone.set()
    return follow.follow(store, name, Destination(uri, takes_all=True), gone)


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


def test_all_that_is_written_follows_the_umask(store):
    written = [p for top in store.home.glob("mlflow*") for p in (top, *top.rglob("*"))]
    assert {"mlflow.db", "config.json"} <= {path.name for path in written}
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in written}
    assert modes == {(True, 0o775), (False, 0o664)}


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
    expected = {"quality": 164, legal_key("news (A)/quality"): 114, "talks/quality": 214}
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
    steps = InProcess.steps(driver)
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


def test_attachments_go_to_the_mlflow_that_the_sweep_used(client, store, tmp_path):
    run_here(sweep_of("elsewhere", tracking={"uri": embedded_uri(store)}), tmp_path / "home")
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "table.txt").write_text("105")
    assert (
        stored.attach(
            [stored.read_sweep("elsewhere", tmp_path / "home")],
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
    tracker = Tracker(store, ["lab"], embedded(store), follow=True)
    [writer] = [child for child in psutil.Process().children() if child not in others]
    writer.kill()
    assert tracker.close() == {}
    [kept] = runs(client, "lab", "sweep").values()
    assert kept.info.status == "FINISHED"
    parents = {run.data.tags["mlflow.parentRunId"] for run in runs(client, "lab", "model").values()}
    assert parents == {kept.info.run_id}


def test_ui_serves_the_store_only_with_its_token_and_stops_with_its_server(store):
    for name in ("uvicorn", "mlflow", "fastapi", "sitecustomize"):
        (store.home / f"{name}.py").write_text("raise SystemExit('code in the store has run')")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "simtune", "ui", "--home", store.home, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            link = next(line for line in ui.stdout if "viewStateShareKey=result" in line)
            address, token = re.search(r"(http://\S+/)\?token=(\w+)#", link).groups()
            lab = f"{address}api/2.0/mlflow/experiments/get-by-name?experiment_name=lab"
            web = requests.Session()
            web.trust_env = False
            for url in (address, lab, f"{address}health", f"{address}?token={token[:-1]}é"):
                assert web.get(url).status_code == 403
            assert web.post(f"{address}api/2.0/mlflow/runs/delete", json={}).status_code == 403
            assert web.get(lab, headers={"Authorization": f"Bearer {token}"}).ok
            assert web.get(f"{address}?token={token}").url == address
            assert web.get(lab).json()["experiment"]["name"] == "lab"
            family = [psutil.Process(ui.pid), *psutil.Process(ui.pid).children(recursive=True)]
            sockets = [c for process in family for c in process.net_connections()]
            assert [c.laddr for c in sockets if c.status == "LISTEN"] == [("127.0.0.1", port)]
        finally:
            ui.send_signal(signal.SIGTERM)
    assert ui.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_two_stores_keep_their_own_runs_on_one_server(store, client, tmp_path):
    for seed in (1, 2):
        run_here(sweep_of("shared", seeds=[seed]), tmp_path / str(seed))
        assert write(Store(tmp_path / str(seed)), "shared", embedded_uri(store)) is None
    assert sorted(runs(client, "shared", "model")) == ["default seed 1", "default seed 2"]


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


@pytest.mark.parametrize("kind", ["database", "folder"])
def test_odd_and_long_names_keep_their_own_values(store, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    uri = embedded_uri(store) if kind == "database" else (tmp_path / "mlruns").as_uri()
    names = ["a//b", "a=b", "a%b", "a_b", "हिन्दी", "x" * 249 + "1", "x" * 249 + "2"]
    tests = {name: 100 * number for number, name in enumerate(names)}
    variants = {"v" * 249 + "1": {}, "v" * 249 + "2": {"train.rate": 2}}
    run_here(sweep_of("odd", config={"tests": tests}, variants=variants), tmp_path)
    assert write(Store(tmp_path), "odd", uri) is None
    results = sorted(
        runs(MlflowClient(uri), "odd", "result").values(), key=lambda r: r.data.metrics["quality"]
    )
    for run, level in zip(results, (5, 9), strict=True):
        assert len(run.info.run_name) <= 250 and run.info.run_name.endswith("seed 1 latency 0")
        apart = [v for key, v in run.data.metrics.items() if key.endswith("/quality")]
        assert sorted(apart) == [level + offset for offset in tests.values()]
        assert sum(key.startswith("tests.") for key in run.data.params) == len(names)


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


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_store_keeps_its_artifacts_whatever_its_path_holds(store, tmp_path, move):
    old, new = Store(tmp_path / "a%20b?c"), tmp_path / "d%2Fe? #f"
    copy_database(store, old.home)
    keep_report(old, [run_here(sweep_of("moved"), old.home)], report(tmp_path, page="105"))
    assert write(Store(old.home), "moved", embedded_uri(old)) is None
    move(old.home, new)
    _artifact_repos_cache.clear()  # a real writer is a new process
    moved = Store(new)
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == ["moved"]
    assert write(moved, "moved", embedded_uri(moved)) is None
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == []
    shutil.rmtree(old.home, ignore_errors=True)
    client = MlflowClient(embedded_uri(moved))
    assert files(client, "moved") == {"page": "105"}

    shutil.rmtree(new / "mlflow-artifacts")
    assert outdated_sweeps(moved, ["moved"], embedded(moved)) == ["moved"]
    assert write(moved, "moved", embedded_uri(moved)) is None
    assert files(client, "moved") == {"page": "105"}
    assert {path.name for path in tmp_path.iterdir()} == {new.name, "report"}


def test_a_report_is_shown_only_while_its_numbers_are_current(client, store, tmp_path):
    def shown(record):
        mirror(client, store, record)
        [sweep], [model] = (runs(client, "shown", kind).values() for kind in ("sweep", "model"))
        assert model.data.tags["mlflow.parentRunId"] == sweep.info.run_id
        return files(client, "shown")

    record, other = (run_here(sweep_of(name), store.home) for name in ("shown", "other"))
    keep_report(store, [record], report(tmp_path / "1", page="105", figure="old"))
    keep_report(store, [record, other], report(tmp_path / "2", both="105, 105"))
    assert shown(record) == {"page": "105", "figure": "old", "both": "105, 105"}
    keep_report(store, [record], report(tmp_path / "3", page="105 again"))
    assert shown(run_here(sweep_of("shown"), store.home)) == {
        "page": "105 again",
        "both": "105, 105",
    }
    run_here(sweep_of("other", seeds=[2]), store.home)
    assert shown(record) == {"page": "105 again"}
    assert shown(run_here(sweep_of("shown", config={"train.rate": 2}), store.home)) == {}


def test_a_run_with_set_neither_replaces_the_files_own_nor_passes_for_it(client, store, tmp_path):
    def run(*overrides, **options):
        record = run_here(sweep_of("set"), store.home, overrides, **options)
        mirror(client, store, record)
        assert outdated_sweeps(store, ["set"], embedded(store)) == []
        return record

    def results(name):
        found = runs(client, name, "result").values()
        return [(run.data.tags["overrides"], run.data.metrics["quality"]) for run in found]

    run("config.train.rate=21")
    assert results("set") == [("config.train.rate=21", 185)]
    run(stop_after=0)
    assert ("config.train.rate=21", 185) not in results("set")
    own = run()
    ids = {each.info.run_id for each in runs(client, "set").values()}
    keep_report(store, [own], report(tmp_path / "1", page="105"))
    keep_report(store, [run("config.train.rate=22")], report(tmp_path / "2", page="189"))
    mirror(client, store, own)
    assert (results("set"), results("set --set")) == ([("", 105)], [("config.train.rate=22", 189)])
    assert (files(client, "set"), files(client, "set --set")) == ({"page": "105"}, {"page": "189"})
    run("config.train.rate=21")
    assert results("set --set") == [("config.train.rate=21", 185)]
    assert files(client, "set --set") == {}
    run()
    assert {each.info.run_id for each in runs(client, "set").values()} == ids
    assert runs(client, "set --set") == {} and files(client, "set") == {"page": "105"}


def test_a_record_goes_only_to_the_mlflow_that_it_used(tmp_path):
    run_here(sweep_of(), tmp_path)
    run_here(sweep_of(), tmp_path, ["seeds=[2]", "tracking.uri=https://lab.example"])
    planned = planned_experiments(Store(tmp_path), "lab", Destination("https://lab.example"), False)
    assert [experiment.name for experiment in planned] == ["lab --set"]


def test_a_result_says_how_each_of_its_test_sets_was_scored(store):
    record = store.read_sweep("lab")
    model = record.finals[0]
    model.notes |= {"bleu_signature": ["valid", "13a", "zh"], "kind": ["a recipe's own"]}
    signatures = {"valid": "valid", "news (A)": "13a", "talks": "zh", "test": "13a; zh"}
    for row in model.rows:
        row.notes = {"bleu_signature": signatures[row.split], "latency_unit": "words"}
    tags = next(r.tags for r in planned_runs(record, False) if r.tags["kind"] == "result")
    assert (tags["bleu_signature"], tags["talks/bleu_signature"]) == ("13a; zh", "zh")
    assert tags["latency_unit"] == "words" and "talks/latency_unit" not in tags
    assert "a recipe's own" in tags.values()


def test_a_damaged_sweep_keeps_no_other_from_being_synced(store, tmp_path):
    for name in ("damaged", "sound"):
        run_here(sweep_of(name), tmp_path)
    assert write(Store(tmp_path), "sound", embedded_uri(store)) is None
    (tmp_path / "sweeps" / "damaged" / "sweep.json").write_text("{")
    said = cli("sync", "--home", tmp_path, "--uri", embedded_uri(store))
    assert said.status == 1 and "sound is up to date" in said.out and "error: damaged" in said.err


def test_a_deleted_experiment_stays_deleted(client, store):
    theirs = client.create_experiment("taken")
    their_run = client.create_run(theirs).info.run_id
    client.delete_experiment(theirs)
    for name in ("taken", "taken (2)", "taken"):
        mirror(client, store, run_here(sweep_of(name), store.home))
    assert client.get_run(their_run).info.lifecycle_stage == "deleted"
    assert list(runs(client, "taken (2)", "sweep")) == ["taken"]
    assert list(runs(client, "taken (2) (2)", "sweep")) == ["taken (2)"]


def test_code_versions_and_durations_are_those_of_the_stages(client, store, tmp_path):
    record = run_here(sweep_of("timed"), tmp_path)
    day = 86_400
    spans = {"pretraining": (0, 10), "training": (5, 65), "measuring": (day, day + 7)}
    spans["scoring"] = (2 * day, 2 * day + 2)
    for kind, (began, ended) in spans.items():
        for attempt in Store(tmp_path).attempts(kind, "*"):
            code = attempt.about.environment | {"code": f"code of {kind}"}
            about = attempt.about.model_copy(update={"started": 1e9 + began, "environment": code})
            manifest = attempt.manifest.model_copy(update={"finished": 1e9 + ended})
            attempt.storage.write_record(attempt.folder / "attempt.json", about)
            attempt.storage.write_record(attempt.folder / "manifest.json", manifest)
    for sweep in (sweep_of("timed"), sweep_of("timed", config={"note": "edited"})):
        record = run_here(sweep, tmp_path)
        assert record.built == {} and write(Store(tmp_path), "timed", client.tracking_uri) is None
        found = {run.data.tags["kind"]: run for run in runs(client, "timed").values()}
        assert {run.data.tags["code_version"] for run in found.values()} == {"code of training"}
        times = {
            kind: (
                run.info.start_time / 1000 - 1e9,
                (run.info.end_time - run.info.start_time) / 1000,
            )
            for kind, run in found.items()
        }
        assert times == {"sweep": (0, 65 + 7 + 2), "model": (5, 60), "result": (day, 7 + 2)}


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
