"""Finding a mistake in a recipe of one's own: `check`, `--fail-fast` and debuggers."""

import gc
import json
import subprocess
import sys
import traceback

import pytest
from ruamel.yaml import YAML

import simtune
from lab import cli, run_here, write_sweep
from simtune.runner.cases import cases
from simtune.search.layout import Layout
from simtune.store.store import Store
from simtune.sweep.load import Sweep

RECIPE = """\
import itertools
import weakref

from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage

calls, alive = itertools.count(), weakref.WeakSet()


class Config(Settings):
    fault: str = ""
    steps: int = 3
    size: int = 2
    used: bool = True
    brief: bool = False


class Own:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {"error": Metric("Error", "min")}

    def graph(self, settings, seed, evaluate, final):
        values = settings.model_dump(exclude={"brief", *([] if settings.used else ["size"])})
        check = "own:briefly" if settings.brief else None
        model = Stage("training", 1, "own:train", values, training=True, check=check)
        score = Stage("scoring", 1, "own:score", inputs={"model": model})
        return Graph(model, (Row("valid", None, (score,)),))


class Weights:
    pass


def train(settings, workspace):
    fault, secret = settings["fault"], 6 * 7
    if fault == "needs room" and alive:
        raise MemoryError
    alive.add(weights := Weights())
    if fault == "shape":
        [1, 2][secret]
    if fault == "varying":
        raise RuntimeError(f"attempt {next(calls)}")
    if fault == "addresses":
        raise RuntimeError(f"{hex(2**40 + next(calls))} in {workspace.out}")
    if fault == "breakpoint":
        breakpoint()
    for step in range(1, settings["steps"] + 1):
        yield Progress(step, settings["steps"], {"train/loss": 1 / step})
    (workspace.out / "size").write_text(str(settings.get("size", 1)))


def briefly(stage, workspace):
    return train({**stage.settings, "steps": 2}, workspace)


def score(settings, workspace):
    size = int((workspace.inputs["model"] / "size").read_text())
    yield Progress(metrics={"error": 1 / (9 - size)})
"""
SHAPE = f"own.py, line {RECIPE.splitlines().index('        [1, 2][secret]') + 1}: [1, 2][secret]"
THREE = {"first": {}, "wrong": {"fault": "shape"}, "last": {"size": 3}}


@pytest.fixture
def own(tmp_path):
    def write(**sections):
        (tmp_path / "own.py").write_text(RECIPE)
        content = {"trainable": "own:Own", "config": {}, "tracking": {"uri": "off:none"}}
        YAML().dump(content | sections, tmp_path / "own.yaml")
        return tmp_path / "own.yaml"

    return write


def attempts(home):
    return Store(home).attempts("training", "*")


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_check_names_the_line_and_leaves_nothing(own, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    path = own(variants=THREE)
    before = files(tmp_path)
    outcome = cli("check", path, "--home", tmp_path / "home")
    assert outcome.status == 1
    assert f"error: training of wrong: IndexError: list index out of range ({SHAPE})" in outcome.err
    assert "simtune/runner" not in outcome.err and "in train" in outcome.err
    assert files(tmp_path) == before
    found = json.loads(cli("check", path, "--json").out)["cases"]
    assert [(case["cell"], case["state"]) for case in found] == [
        ("first", "ok"),
        ("wrong", "failed"),
    ]
    assert found[0]["metrics"] == {"train/loss": 1 / 3} and SHAPE in found[1]["error"]["message"]


def test_check_reaches_an_end_of_a_key_that_another_can_switch_off(own):
    space = {"used": {"values": [True, False]}, "size": {"low": 1, "high": 9}}
    outcome = cli("check", own(search={"trials": 3, "space": space}))
    assert "scoring of default with used=true, size=9: ZeroDivisionError" in outcome.err


def test_check_tries_the_settings_of_trials_too(own):
    search = {"trials": 3, "at": {"fault": "shape"}, "space": {"size": {"values": [1, 2]}}}
    assert "training of default trial with size=" in cli("check", own(search=search)).err


def test_of_many_values_the_ends_are_checked_and_of_few_all(own):
    def checked(sizes):
        sweep = Sweep(own(grid={"size": sizes}, seeds=[1, 2]))
        return [case.tasks[0].settings["size"] for case in cases(sweep, Layout(sweep))]

    assert checked([3, 2, 4]) == [3, 2, 4]
    assert checked([1, 2, 0, 3, 8, 4, 5]) == [1, 0, 8]


def test_a_long_training_is_stopped_unless_it_has_a_check_of_its_own(own, monkeypatch):
    monkeypatch.setattr("simtune.runner.check.SECONDS", 0)
    config = {"steps": 10**9, "size": 9}
    outcome = cli("check", own(config=config), "--json")
    [case] = outcome.json()["cases"]
    assert (case["state"], case["skipped"]) == ("partly", ["scoring"])
    assert case["metrics"] == {"train/loss": 1 / 2} and "not checked: scoring" in outcome.err
    assert "ZeroDivisionError" in cli("check", own(config=config | {"brief": True})).err


def test_check_reads_finished_trainings_and_changes_nothing_in_the_store(own, tmp_path):
    run_here(own(), home := tmp_path / "home")
    before = files(home)
    found = cli("check", own(grid={"size": [2, 3]}), "--home", home, "--json").json()["cases"]
    assert [(case["stored"], case["built"]) for case in found] == [
        (["training"], ["scoring"]),
        ([], ["training", "scoring"]),
    ]
    assert files(home) == before


def test_a_mistake_in_a_module_itself_has_its_line(own, tmp_path):
    path = own()
    (tmp_path / "own.py").write_text(f"\nwidth = unknown\n{RECIPE}")
    outcome = cli("check", path)
    assert outcome.status == 2 and "own.py, line 2: width = unknown" in outcome.err


@pytest.mark.parametrize(("fault", "count"), [("shape", 2), ("addresses", 2), ("varying", 3)])
def test_only_an_error_that_changes_gets_a_third_attempt(own, tmp_path, fault, count):
    assert run_here(own(config={"fault": fault}), tmp_path).state == "failed"
    assert len(attempts(tmp_path)) == count


def test_fail_fast_stops_at_the_first_error_and_the_next_run_goes_on(own, tmp_path):
    outcome = cli("run", own(variants=THREE), "--home", tmp_path, "--no-ray", "--fail-fast")
    failed, first = attempts(tmp_path)
    assert outcome.status == 1 and SHAPE in outcome.err and "tried again" not in outcome.err
    assert f"simtune show {failed.id}" in outcome.err and first.manifest
    assert "[1, 2][secret]" in cli("show", failed.id, "--home", tmp_path).out
    assert Store(tmp_path).read_sweep("own").state == "interrupted"
    assert run_here(own(variants=THREE | {"wrong": {"size": 4}}), tmp_path).trained == 2


def test_fail_fast_goes_with_a_submitted_script(tmp_path):
    script = tmp_path / "job.py"
    assert cli("submit", write_sweep(tmp_path), "--script", script, "--fail-fast").status == 0
    assert "fail_fast=True" in script.read_text().splitlines()[-1]


def test_fail_fast_ends_a_run_on_ray(tmp_path):
    variants = {"bad": {"fault": {"kind": "crash"}}, "good": {}}
    path = write_sweep(
        tmp_path, variants=variants, resources={"parallel": 1}, tracking={"uri": "off:none"}
    )
    command = [sys.executable, "-m", "simtune", "run", path, "--home", tmp_path, "--fail-fast"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert "the flask broke" in done.stderr.splitlines()[-1]
    assert [attempt.failure is not None for attempt in attempts(tmp_path)] == [True]


@pytest.mark.parametrize(("fail_fast", "finished"), [(False, 2), (True, 1)])
def test_from_python_the_traceback_ends_in_the_users_frame(own, tmp_path, fail_fast, finished):
    with pytest.raises(simtune.IncompleteSweep, match="IndexError") as caught:
        simtune.run(own(variants=THREE), home=tmp_path, ray=False, fail_fast=fail_fast)
    *_, (frame, _) = traceback.walk_tb(caught.tb)
    assert (frame.f_code.co_name, frame.f_locals["secret"]) == ("train", 42)
    assert sum(attempt.manifest is not None for attempt in attempts(tmp_path)) == finished


def test_a_kept_exception_gives_its_memory_back_when_another_stage_needs_it(own, tmp_path):
    path = own(variants={"wrong": {"fault": "shape"}, "large": {"fault": "needs room"}})
    gc.collect()
    with pytest.raises(simtune.IncompleteSweep) as caught:
        simtune.run(path, home=tmp_path, ray=False)
    assert "large" not in str(caught.value)
    assert "out of memory" in attempts(tmp_path)[1].failure.message


@pytest.mark.parametrize("command", [["run", "--no-ray"], ["check"]], ids=str)
def test_pdb_opens_at_the_line_that_failed(own, tmp_path, command):
    arguments = [*command, own(variants=THREE), "--home", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "pdb", "-m", "simtune", *arguments],
        input="continue\np 'secret is', secret\nquit\nquit\n",
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "('secret is', 42)" in done.stdout, done.stdout + done.stderr
    assert len(attempts(tmp_path)) == (2 if "run" in command else 0)


def test_quitting_a_breakpoint_quits(own, tmp_path, monkeypatch):
    path = own(variants={"first": {"fault": "breakpoint"}, "last": {}})
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    for command in (["run", "--no-ray"], ["check"]):
        done = subprocess.run(
            [sys.executable, "-m", "simtune", *command, path, "--home", tmp_path],
            input="quit\ny\n",
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.stderr.count("(Pdb)") == 1 and "BdbQuit" not in done.stderr, done.stderr
        assert done.returncode in (1, 130)
    assert [attempt.failure for attempt in attempts(tmp_path)] == [None]
    assert Store(tmp_path).read_sweep("own").state == "interrupted"
