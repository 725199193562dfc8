"""Keys, attempts, manifests, downloads, and one driver a sweep."""

import contextlib
import hashlib
import json
import shutil
from pathlib import Path

import pytest

from lab import FOLDER, cli, qualities, run_here, start, sweep_of, write_sweep
from simtune import InputError
from simtune.engine.driver import Driver
from simtune.engine.execution import Execution
from simtune.recipe import Download, Graph, Row, Stage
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
    list(driver.steps_here())
    assert "changed while the sweep was running" in driver.write_record(False).cells[0].message


def own_recipe(folder, module, worth=1):
    """A sweep with a copy of the recipe beside it, in which part `a` has the given worth."""
    folder.mkdir(exist_ok=True)
    source = (FOLDER / "recipe.py").read_text().replace('{"a": 1,', f'{{"a": {worth},')
    (folder / f"{module}.py").write_text(source)
    return write_sweep(folder, trainable=f"{module}:Lab", config={"boost.weight": 1})


def test_each_sweep_gets_the_module_beside_it_keyed_by_its_content(tmp_path):
    found = []
    for folder, worth in (("one", 1), ("two", 2), ("copy", 1)):
        record = run_here(own_recipe(tmp_path / folder, "namesake", worth), tmp_path)
        found.append((qualities(record)["default"], record.trained))
    assert found == [(109, 2), (113, 2), (109, 0)]


def test_a_recipe_that_is_edited_after_its_import_is_refused(tmp_path):
    path = own_recipe(tmp_path, "edited")
    driver = start(path, tmp_path)
    own_recipe(tmp_path, "edited", worth=20)
    list(driver.steps_here())
    assert "edited.py changed while" in driver.write_record(False).cells[0].message
    with pytest.raises(InputError, match="edited after this process imported it"):
        start(path, tmp_path)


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


@pytest.mark.parametrize("name", ["manifest.json", "out/state.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda p: p.write_text(p.read_text()[:-2])])
def test_without_a_valid_manifest_a_stage_is_absent(tmp_path, name, damage):
    record = run_here(sweep_of(), tmp_path)
    damage(Store(tmp_path).attempt(record.finals[0].attempt).folder / name)
    record = run_here(sweep_of(), tmp_path)
    assert record.built == {"training": 1, "measuring": 2, "scoring": 2}
    assert qualities(record) == {"default": 105}


def test_an_altered_result_is_never_built_upon(tmp_path):
    record = run_here(sweep_of(), tmp_path)
    file = Store(tmp_path).attempt(record.finals[0].attempt).out / "state.json"
    file.write_text(file.read_text().replace("5", "9"))
    sweep = sweep_of(evaluate={"latency": [1]})
    assert "run again with --rerun training" in run_here(sweep, tmp_path).cells[0].message
    assert qualities(run_here(sweep, tmp_path, rerun=["training"])) == {"default": 106}


@pytest.mark.parametrize("first", range(4))
def test_rerun_rebuilds_a_kind_and_what_depends_on_it_once(tmp_path, first):
    run_here(sweep_of(), tmp_path)
    kinds = list(EVERYTHING)[first:]
    assert run_here(sweep_of(), tmp_path, rerun=kinds[:1]).built == {
        kind: EVERYTHING[kind] for kind in kinds
    }
    assert run_here(sweep_of(), tmp_path).built == {}


def test_a_rerun_starts_afresh_and_an_interrupted_one_goes_on(tmp_path, capsys):
    run_here(sweep_of(), tmp_path)
    capsys.readouterr()
    run_here(sweep_of(), tmp_path, rerun=["training"], stop_after=1)
    assert run_here(sweep_of(), tmp_path).trained == 1
    assert capsys.readouterr().out.count("working on step") == 4


def test_a_sweep_keeps_the_attempts_that_it_used(tmp_path):
    old = run_here(sweep_of("steady"), tmp_path).finals[0]
    new = run_here(sweep_of("redone"), tmp_path, rerun=["pretraining"]).finals[0]
    again = run_here(sweep_of("steady"), tmp_path)
    assert old.attempt != new.attempt
    assert (again.finals[0], again.built) == (old, {})
    assert run_here(sweep_of("third"), tmp_path).finals[0].attempt == new.attempt


def test_two_sweeps_may_build_one_stage_at_once(tmp_path):
    drivers = [start(sweep_of(name), tmp_path) for name in ("one", "two")]
    jobs = [driver.next_job() for driver in drivers]
    assert jobs[0].key == jobs[1].key and jobs[0].ref != jobs[1].ref
    for driver, job in zip(drivers, jobs, strict=True):
        driver.report(job.key, Execution(job, capture=True).step())
        list(driver.steps_here())
        record = driver.write_record(running=False)
        assert (qualities(record), record.built) == ({"default": 105}, EVERYTHING)


def test_a_store_can_be_moved(tmp_path):
    run_here(sweep_of(), tmp_path / "here")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert run_here(sweep_of(), tmp_path / "there").built == {}


def test_a_store_of_a_later_format_is_refused_and_left_alone(tmp_path):
    run_here(sweep_of(), tmp_path)
    written = json.loads((tmp_path / "format.json").read_text())
    assert written["format"] == 1 and written.keys() == {"format", "id"}
    (tmp_path / "format.json").write_text('{"format": 2, "more": true}')
    for command in (["status"], ["results", "lab"], ["run", write_sweep(tmp_path)]):
        outcome = cli(*command, "--home", tmp_path)
        assert outcome.status == 2 and "upgrade simtune" in outcome.err
    assert json.loads((tmp_path / "format.json").read_text())["format"] == 2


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


def test_a_driver_that_was_taken_over_stops_and_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_SILENCE", 0)
    monkeypatch.setattr(heartbeat, "_INTERVAL", 1000)  # as if both were suspended
    folder = Store(tmp_path).sweep("lab")
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        guard = first.enter_context(heartbeat.sole_driver(folder))
        driver = Driver(start(sweep_of(), tmp_path).campaign, guard=guard)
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
