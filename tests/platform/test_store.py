"""Keys, attempts, manifests, downloads, and one driver a sweep."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from simtune import InputError
from simtune.engine.execution import Execution
from simtune.engine.executor import InProcess
from simtune.recipe import Download, Graph, Row, Stage
from simtune.runner.driver import Driver
from simtune.store import heartbeat
from simtune.store.keys import Keys
from simtune.store.store import Store

EVERYTHING = {"pretraining": 1, "training": 1, "measuring": 2, "scoring": 2}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def key(stage):
    return Keys().graph(Graph(stage, ())).model.key


def test_golden_keys(tmp_path):
    """If this fails, every store in use is about to be trained again."""
    (tmp_path / "data").write_text("3")
    first = Stage("first", 1, "m:f", {"b": [1.0, "λ"], "a": 0.5}, {"data": tmp_path / "data"})
    second = Stage("second", 2, "m:g", {"on": True, "off": None}, {"base": first})
    text = (
        f'{{"inputs":{{"data":"{sha256("3")}"}},"kind":"first",'
        '"settings":{"a":0.5,"b":[1,"\\u03bb"]},"version":1}'
    )
    assert key(first) == sha256(text)[:32] == "5c9bd89da0755b010b82aa0353b89373"
    text = (
        f'{{"inputs":{{"base":"{key(first)}"}},"kind":"second",'
        '"settings":{"off":null,"on":true},"version":2}'
    )
    assert key(second) == sha256(text)[:32] == "91db14d88b98f39ec58cf1c476102060"


def test_kind_version_settings_and_inputs_each_change_a_key():
    base = Stage("a", 1, "m:f", {"x": 1})
    stages = [
        base,
        Stage("b", 1, "m:f", {"x": 1}),
        Stage("a", 2, "m:f", {"x": 1}),
        *(Stage("a", 1, "m:f", {"x": value}) for value in (True, "1", 1.0000001, [1])),
        Stage("a", 1, "m:f", {"x": 1}, {"left": base}),
        Stage("a", 1, "m:f", {"x": 1}, {"right": base}),
    ]
    assert len(set(map(key, stages))) == len(stages)
    assert key(base) == key(Stage("a", 1, "n:g", {"x": 1.0}, training=True, keep_checkpoints=5))


def test_two_different_stages_cannot_share_a_key():
    row = Row("valid", None, (Stage("a", 1, "m:g"),))
    with pytest.raises(InputError, match="would share a result"):
        Keys().graph(Graph(Stage("a", 1, "m:f"), (row,)))


def test_an_input_that_cannot_be_read_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        key(Stage("a", 1, "m:f", {}, {"data": tmp_path / "absent"}))


def test_a_file_counts_by_its_content_and_not_its_name(tmp_path):
    for name in ("one.txt", "two.txt"):
        (tmp_path / name).write_text("10")
    path = write_sweep(tmp_path, config={"data": "one.txt"})
    assert qualities(run_here(path, tmp_path)) == {"default": 115}
    assert run_here(path, tmp_path, ["config.data=two.txt"]).built == {}
    (tmp_path / "one.txt").write_text("20")
    assert qualities(run_here(path, tmp_path)) == {"default": 125}


def test_a_file_that_changes_under_a_run_gives_no_result(tmp_path):
    (tmp_path / "data.txt").write_text("10")
    driver = start(write_sweep(tmp_path, config={"data": "data.txt"}), tmp_path)
    (tmp_path / "data.txt").write_text("200")
    InProcess().run(driver)
    assert "changed while the sweep was running" in driver.write_record(False).cells[0].message


@pytest.mark.parametrize("put_back", [False, True])
def test_a_file_that_is_edited_while_it_is_read_leaves_no_result(tmp_path, put_back):
    (tmp_path / "meddling.py").write_text(MEDDLING)
    (data := tmp_path / "data.txt").write_text("10")
    (tmp_path / "meddle").write_text("10" if put_back else "77")
    path = write_sweep(tmp_path, trainable="meddling:Meddling", config={"data": "data.txt"})
    assert run_here(path, tmp_path).state == ("done" if put_back else "failed")
    data.write_text("10")
    assert qualities(run_here(path, tmp_path)) == {"default": 115}


MEDDLING = """
import time
from dataclasses import replace
from lab.recipe import Lab, build_pretraining

class Meddling(Lab):
    def graph(self, *arguments):
        graph = super().graph(*arguments)
        graph.model.inputs["base"] = replace(graph.model.inputs["base"], build="meddling:build")
        return graph

def build(settings, workspace):
    data = workspace.inputs["data"]
    if (order := data.with_name("meddle")).exists():
        time.sleep(0.02)
        data.write_text("77")
    yield from build_pretraining(settings, workspace)
    if order.exists():
        data.write_text(order.read_text())
        order.unlink()
"""


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path):
    (data := tmp_path / "data.txt").write_text("10")
    path, before = write_sweep(tmp_path, config={"data": "data.txt"}), data.stat()
    run_here(path, tmp_path)
    data.write_text("20")
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert qualities(run_here(path, tmp_path)) == {"default": 125}


def test_a_stage_that_differs_on_a_gpu_has_another_key_there():
    def keyed(stage, gpu):
        return Keys(on_gpu=lambda stage: gpu).graph(Graph(stage, ())).model

    auto = Stage("a", 1, "m:f", {"precision": "auto"}, on_gpu={"precision": "bf16"})
    assert keyed(auto, gpu=False).key == key(Stage("a", 1, "m:f", {"precision": "auto"}))
    assert keyed(auto, gpu=True).key == key(Stage("a", 1, "m:f", {"precision": "bf16"}))
    assert keyed(auto, gpu=True).settings == {"precision": "bf16"}


@pytest.mark.parametrize(("umask", "made"), [(0o022, None), (0o002, 0o2775)])
def test_a_new_home_is_private_and_a_shared_one_keeps_its_mode(tmp_path, umask, made):
    home, before = tmp_path / "home", os.umask(umask)
    try:
        if made:
            home.mkdir()
            home.chmod(made)
        store = Store(home)
        out = store.attempt(run_here(sweep_of(), home).finals[0].attempt).out
        (out / "weights").touch(0o600)  # as safetensors leaves them
        store.storage.publish_files(out)
    finally:
        os.umask(before)
    assert home.stat().st_mode & 0o7777 == (made or 0o700)
    assert {p.stat().st_mode & 0o777 for p in home.rglob("*") if p.is_file()} == {0o666 - umask}


def test_an_attempt_writes_only_in_its_folder_and_its_manifest_last(tmp_path):
    driver = start(sweep_of(), tmp_path)
    job = driver.next_job()
    driver.report(job.key, Execution(job, capture=True).step())
    job = driver.next_job()
    before = {path for path in tmp_path.rglob("*") if path.is_file()}
    execution, folder = Execution(job, capture=True), tmp_path / "stages" / job.ref
    while not execution.step().ended:
        assert not (folder / "manifest.json").exists()
    written = {path for path in tmp_path.rglob("*") if path.is_file()} - before
    assert folder.parent == tmp_path / "stages" / "training" / job.key
    assert all(path.is_relative_to(folder) for path in written)
    result = (folder / "out" / "state.json").read_text()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["files"] == {"state.json": {"sha256": sha256(result), "size": len(result)}}
    about = json.loads((folder / "attempt.json").read_text())
    assert about["inputs"] == {"base": Store(tmp_path).attempts("pretraining", "*")[0].ref}
    assert {"code", "node", "python"} <= about["environment"].keys()


@pytest.mark.parametrize(
    ("name", "damage", "built"),
    [
        ("manifest.json", Path.unlink, {"training": 1, "measuring": 2}),
        ("out/state.json", Path.unlink, {"training": 1}),
        ("out/state.json", lambda path: path.write_text("{"), {"training": 1}),
    ],
)
def test_without_its_manifest_or_its_files_a_stage_is_built_again(tmp_path, name, damage, built):
    record = run_here(sweep_of(), tmp_path)
    damage(Store(tmp_path).attempt(record.finals[0].attempt).folder / name)
    record = run_here(sweep_of(), tmp_path)
    assert (record.built, qualities(record)) == (built, {"default": 105})


def test_an_altered_result_is_never_built_upon(tmp_path):
    record = run_here(sweep_of(), tmp_path)
    file = Store(tmp_path).attempt(record.finals[0].attempt).out / "state.json"
    file.write_text(file.read_text().replace("5", "9"))
    sweep = sweep_of(evaluate={"latency": [1]})
    assert "run again with --rerun training" in run_here(sweep, tmp_path).cells[0].message
    assert qualities(run_here(sweep, tmp_path, rerun=["training"])) == {"default": 106}


@pytest.mark.parametrize("kind", EVERYTHING)
def test_what_rests_on_a_rerun_stage_stays_if_it_gives_the_same_bytes(tmp_path, kind):
    run_here(sweep_of(), tmp_path)
    assert run_here(sweep_of(), tmp_path, rerun=[kind]).built == {kind: EVERYTHING[kind]}
    assert run_here(sweep_of(), tmp_path).built == {}


def test_what_rests_on_a_rerun_stage_is_built_again_if_it_differs(tmp_path, monkeypatch):
    run_here(sweep_of(), tmp_path)
    monkeypatch.setenv("LAB_DRIFT", "0.5")
    record = run_here(sweep_of(), tmp_path, rerun=["pretraining"])
    assert (record.built, qualities(record)) == (EVERYTHING, {"default": 105.5})
    assert run_here(sweep_of(), tmp_path).built == {}


def test_a_rerun_sets_aside_only_what_its_sweep_needs(tmp_path):
    run_here(sweep_of("other", config={"train.rate": 2}), tmp_path)
    run_here(sweep_of(), tmp_path)
    assert run_here(sweep_of(), tmp_path, rerun=["training"]).trained == 1
    assert run_here(sweep_of(grid={"train.rate": [1, 2]}), tmp_path).built == {}


def test_an_interrupted_rerun_reaches_the_final_models_of_a_search(tmp_path):
    space = {"boost.weight": {"values": [1, 2]}}
    sweep = sweep_of(search={"sampler": "grid", "space": space}, seeds=[1, 2])
    before = run_here(sweep, tmp_path)
    run_here(sweep, tmp_path, rerun=["training"], stop_after=1)
    after = run_here(sweep, tmp_path)
    assert after.trained == 2 + 2
    assert not {final.attempt for final in before.finals} & {f.attempt for f in after.finals}


def test_a_rerun_starts_afresh_and_an_interrupted_one_goes_on(tmp_path, capsys):
    run_here(sweep_of(), tmp_path)
    capsys.readouterr()
    run_here(sweep_of(), tmp_path, rerun=["training"], stop_after=1)
    assert run_here(sweep_of(), tmp_path).trained == 1
    assert capsys.readouterr().out.count("working on step") == 4


def test_a_sweep_keeps_the_attempts_that_it_used(tmp_path, monkeypatch):
    old = run_here(sweep_of("steady"), tmp_path).finals[0]
    monkeypatch.setenv("LAB_DRIFT", "1")
    new = run_here(sweep_of("redone"), tmp_path, rerun=["pretraining"]).finals[0]
    again = run_here(sweep_of("steady"), tmp_path)
    assert old.attempt != new.attempt
    assert (again.finals[0], again.built) == (old, {})
    assert run_here(sweep_of("third"), tmp_path).finals[0].attempt == new.attempt


def test_two_sweeps_may_build_one_stage_at_once(tmp_path):
    drivers = [start(sweep_of(name), tmp_path) for name in ("one", "two")]
    jobs = [driver.next_job() for driver in drivers]
    assert jobs[0].key == jobs[1].key and jobs[0].ref != jobs[1].ref
    # The second's result has the same bytes, so it takes all that the first has built on its own.
    for driver, job, built in zip(drivers, jobs, [EVERYTHING, {"pretraining": 1}], strict=True):
        driver.report(job.key, Execution(job, capture=True).step())
        InProcess().run(driver)
        record = driver.write_record(running=False)
        assert (qualities(record), record.built) == ({"default": 105}, built)


def test_a_store_can_be_moved(tmp_path):
    run_here(sweep_of(), tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert run_here(sweep_of(), tmp_path / "there").built == {}


def test_a_store_of_a_later_format_is_refused_and_left_alone(tmp_path):
    run_here(sweep_of(), tmp_path)
    written = json.loads((tmp_path / "format.json").read_text())
    assert written["format"] == 2 and written.keys() == {"format", "id", "first"}
    (tmp_path / "format.json").write_text('{"format": 3, "more": true}')
    for command in (["status"], ["results", "lab"], ["run", write_sweep(tmp_path)]):
        outcome = cli(*command, "--home", tmp_path)
        assert outcome.status == 2 and "upgrade simtune" in outcome.err
    assert json.loads((tmp_path / "format.json").read_text())["format"] == 3


def test_a_second_driver_is_refused_while_the_first_lives(tmp_path):
    with heartbeat.sole_driver(Store(tmp_path).sweep("lab")):
        outcome = cli("run", write_sweep(tmp_path), "--home", tmp_path)
        with heartbeat.sole_driver(Store(tmp_path).sweep("other")):
            pass
    assert outcome.status == 2 and "already being run by process" in outcome.err
    assert not (tmp_path / "stages").exists()


def test_a_driver_takes_over_from_one_that_has_died(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_SILENCE", 0.3)
    folder = Store(tmp_path).sweep("lab")
    folder.path.mkdir(parents=True)
    (folder.path / "heartbeat.json").write_text('{"host": "gone", "pid": 1, "time": 1e12}')
    with heartbeat.sole_driver(folder):
        assert "gone" not in (folder.path / "heartbeat.json").read_text()
    assert not heartbeat.has_driver(folder)


@pytest.mark.parametrize("clock", [-3600, 3600])
def test_a_heartbeat_counts_by_its_change_and_not_by_its_clock(tmp_path, monkeypatch, clock):
    monkeypatch.setattr(heartbeat, "_INTERVAL", 0.1)
    folder = Store(tmp_path).sweep("lab")

    def beat(seconds=None):
        fields = {"host": "other", "pid": 1, "time": time.time() + clock}
        folder.storage.write(folder.path / "heartbeat.json", json.dumps(fields).encode())

    beat()
    assert not heartbeat.has_driver(folder)
    monkeypatch.setattr(heartbeat, "_INTERVAL", 3)
    monkeypatch.setattr(time, "sleep", beat)  # the other driver beats while this one waits
    assert heartbeat.has_driver(folder)


def test_a_driver_that_was_taken_over_stops_and_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_SILENCE", 0)
    monkeypatch.setattr(heartbeat, "_INTERVAL", 1000)  # as if both were suspended
    folder = Store(tmp_path).sweep("lab")
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        guard = first.enter_context(heartbeat.sole_driver(folder))
        driver = Driver(start(sweep_of(), tmp_path).scheduler, guard=guard)
        assert driver.next_job()
        before = folder.record()
        second.enter_context(heartbeat.sole_driver(folder))
        with pytest.raises(InputError, match="was taken over"):
            driver.write_record(running=False)
        first.close()
        assert folder.record() == before and (folder.path / "heartbeat.json").exists()


@pytest.fixture
def published(tmp_path):
    file = tmp_path / "published.txt"
    file.write_text("10")
    return file, sweep_of(config={"remote": {"url": file.as_uri(), "sha256": sha256("10")}})


def test_a_download_is_fetched_once_and_again_if_damaged(tmp_path, published):
    file, sweep = published
    assert qualities(run_here(sweep, tmp_path)) == {"default": 115}
    (copy,) = tmp_path.glob("files/*/*")
    copy.write_text("999")
    assert qualities(run_here(sweep, tmp_path, ["seeds=[2]"])) == {"default": 116}
    file.unlink()
    assert qualities(run_here(sweep, tmp_path, ["seeds=[3]"])) == {"default": 117}


def test_a_download_has_the_key_of_a_local_copy(published):
    file, _ = published
    remote = Download("file:///elsewhere", sha256("10"))
    assert key(Stage("a", 1, "m:f", {}, {"x": file})) == key(
        Stage("a", 1, "m:f", {}, {"x": remote})
    )


@pytest.mark.parametrize(
    ("damage", "problem"),
    [(lambda file: file.write_text("11"), "wrong checksum"), (Path.unlink, "cannot download")],
)
def test_a_bad_download_stops_the_run_before_it_starts(tmp_path, published, damage, problem):
    file, sweep = published
    damage(file)
    with pytest.raises(InputError, match=problem):
        start(sweep, tmp_path)
    assert not list(tmp_path.glob("files/*/*")) and not (tmp_path / "stages").exists()
