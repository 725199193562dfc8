"""How long a sweep will take, stopping it, and what an edit keeps."""

import contextlib
import json
import subprocess
import sys
import time

import pytest

from lab import cli, run_here, start, sweep_of, write_sweep
from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.runner.wording import duration
from simtune.scheduling.makespan import Span, makespan
from simtune.store.attempts import Point
from simtune.store.heartbeat import sole_driver, stop_driver
from simtune.store.store import Store

RECIPE = """
import time
from simtune.recipe import *

class Config(Settings):
    steps: int = 10
    rate: float = 1
    width: int = 1
    trouble: str = ""

class Timed:
    settings, evaluate, latency_keys = Config, Evaluate, frozenset()
    metrics = {"error": Metric("Error", "min")}

    def graph(self, settings, seed, evaluate, final):
        cost = Cost(settings.steps, {"width": settings.width}, rehearse="timed:rehearse")
        values = dict(settings, seed=seed)
        model = Stage("training", 1, "timed:build", values, training=True, cost=cost)
        cost = Cost(rehearse="timed:rehearse")
        score = Stage("scoring", 1, "timed:build", inputs={"model": model}, cost=cost)
        return Graph(model, (Row("valid", None, (score,)),))

def build(settings, workspace):
    yield Progress(metrics={"error": 0})

def rehearse(stage, workspace):
    if not stage.training:
        return float((workspace.inputs["model"] / "seconds").read_text()), 0
    if stage.settings["trouble"] == "hangs":
        time.sleep(600)
    if stage.settings["trouble"]:
        raise InputError("the model is not downloaded yet")
    (workspace.out / "seconds").write_text("10")
    return 0, 10 * stage.settings["width"]
"""
START_AND_END = 14


def timed_sweep(folder, **sections):
    (folder / "timed.py").write_text(RECIPE)
    return write_sweep(folder, trainable="timed:Timed", resources={"parallel": 2}, **sections)


def plan(path, *options):
    return cli("plan", path, "--home", path.parent / "home", *options)


def test_spans_wait_for_each_other_and_for_a_worker():
    first = Span(3, rank=0)
    beside, long, short = Span(4), Span(5, [first], rank=0), Span(2, rank=1)
    spans = [short, first, long, beside]
    assert [makespan(spans, workers) for workers in (1, 2)] == [3 + 5 + 2, 3 + 5]
    assert makespan([Span(9, [first, first]), first], 1) == 12


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.2, "1 second"), (94.4, "94 seconds"), (150, "2.5 minutes"), (3 * 86400, "3 days")],
)
def test_durations_have_two_digits(seconds, text):
    assert duration(seconds) == text


SEARCH = {"sampler": "grid", "space": {"rate": {"values": [1, 2, 3, 4]}}}


@pytest.mark.parametrize(
    ("sections", "least", "most"),
    [
        # A training takes 100 seconds and its scoring 10, on two workers.
        ({"seeds": [1, 2, 3]}, 220, 220),
        ({"grid": {"width": [3, 1]}}, 310, 310),
        ({"search": SEARCH}, 220 + 110, 220 + 110),  # the final waits for all trials
        ({"search": SEARCH | {"parallel": 1}}, 440 + 110, 440 + 110),
        ({"search": SEARCH | {"at": {"steps": 1}}}, 40 + 110, 40 + 110),
        ({"search": SEARCH | {"pruner": "median"}}, 110 + 110 + 110, 330),
        ({"variants": {"a": {}, "b": {"rate": 2}}, "seeds": {"min": 2, "max": 3}}, 220, 330),
    ],
)
def test_plan_times_a_little_and_plays_the_sweep_through(tmp_path, sections, least, most):
    found = plan(timed_sweep(tmp_path, **sections), "--json", "--timing").json()["time"]
    assert (found["seconds"], found["most_seconds"]) == (
        least + START_AND_END,
        most + START_AND_END,
    )
    assert (found["basis"], found["obstacle"]) == (["timed"], None)
    assert not (tmp_path / "home").exists()


def test_plan_says_why_it_cannot_tell(tmp_path, monkeypatch):
    path = timed_sweep(tmp_path, config={"trouble": "absent"})
    assert "Time: not known." in (out := plan(path).out) and "is not downloaded yet" in out
    assert "--no-data" in plan(path, "--no-data").out
    assert "--timing" in plan(path, "--json").json()["time"]["obstacle"]
    monkeypatch.setattr("simtune.runner.rehearsal.MOST_SECONDS", 0.5)
    assert "more than 0.5 seconds" in plan(path, "--set", "config.trouble=hangs").out
    assert "the recipe has no way" in plan(write_sweep(tmp_path)).out


def test_a_short_training_of_another_sweep_tells_the_time_of_a_long_one(tmp_path):
    run_here(timed_sweep(tmp_path, name="short"), tmp_path / "home")
    scheduler = start(tmp_path / "short.yaml", tmp_path / "home").scheduler
    entry = scheduler.cells[0].finals[0].training
    # Ten steps of 2 seconds, and 30 seconds for a validation.
    entry.began, entry.seconds, scheduler.ledger.timings = 0, 50, {}
    curve = [Point(step=n, total=10, time=2 * n, metrics={}) for n in range(1, 10)]
    curve.append(Point(step=10, total=10, time=50, metrics={"valid/error": 0}))
    scheduler.timings.learn(entry, curve)
    scheduler.folder.write(scheduler.ledger)

    path = timed_sweep(tmp_path, name="long", config={"steps": 1000, "rate": 2})
    found = plan(path, "--json", "--timing").json()["time"]
    assert found["seconds"] == 30 + 2000 + 10 + START_AND_END
    assert found["basis"] == ["history", "timed"]
    assert plan(path, "--json", "--set", "config.width=2").json()["time"]["seconds"] is None


def test_a_run_leaves_its_history_for_the_next_plan(tmp_path):
    run_here(path := timed_sweep(tmp_path), tmp_path / "home")
    assert plan(path, "--json").json()["time"]["seconds"] == 0
    more = plan(path, "--set", "seeds=[1, 2]")
    assert "in the store's history." in more.out and more.err == ""


def test_status_gives_the_time_left_of_a_run_that_is_going_on(tmp_path):
    driver = Driver(start(sweep_of(), tmp_path).scheduler, time_left=lambda: 3 * 3600)
    with sole_driver(driver.scheduler.folder), contextlib.closing(InProcess.steps(driver)) as steps:
        next(steps)
        assert "time left: about 3 hours" in cli("status", "--home", tmp_path).out
    assert cli("status", "lab", "--home", tmp_path, "--json").json()["seconds_left"] is None


def test_stop_ends_a_run_as_ctrl_c_does(tmp_path):
    path, home = (
        write_sweep(tmp_path, config={"pause": 0.1, "train.steps": 9999}),
        tmp_path / "home",
    )
    assert cli("stop", "lab", "--home", home).status == 2
    command = [sys.executable, "-m", "simtune", "run", path, "--home", home]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            while run.poll() is None and not list(home.glob("stages/training/*/*/*/*/*.json")):
                time.sleep(0.1)
            stopped = cli("stop", "lab", "--home", home, "--json").json()
            record = Store(home).read_sweep("lab")
            said = run.communicate(timeout=120)[1]
        finally:
            run.terminate()
    assert (stopped["was_running"], stopped["running"], run.returncode) == (True, False, 130)
    assert record.state == "interrupted" and "`simtune stop` has asked" in said
    assert "lab is not running" in cli("stop", "lab", "--home", home).out


def test_a_request_to_stop_is_only_for_the_run_that_it_met(tmp_path, monkeypatch):
    monkeypatch.setattr("simtune.store.heartbeat._INTERVAL", 0.02)
    folder, asked = Store(tmp_path).sweep("lab"), []
    with sole_driver(folder, lambda: asked.append("first")):
        assert not stop_driver(folder, 0)
        while not asked:
            time.sleep(0.01)
        request = (folder.path / "stop.json").read_text()
    (folder.path / "stop.json").write_text(request)  # as a killed run leaves it
    with sole_driver(folder, lambda: asked.append("second")):
        beats = set()
        while len(beats) < 3:
            beats.add(json.loads((folder.path / "heartbeat.json").read_text())["time"])
    assert set(asked) == {"first"}


def test_after_an_edit_plan_says_what_is_kept_and_why_the_rest_is_not(tmp_path):
    (tmp_path / "data.txt").write_text("10")
    variants = {"plain": {"boost.enabled": False}, "boosted": {}}
    config = {"data": "data.txt", "boost": {"weight": 1}}
    path = write_sweep(tmp_path, config=config, variants=variants)
    run_here(path, tmp_path / "home")

    def after(*overrides):
        found = plan(path, "--json", *(f"--set={each}" for each in overrides)).json()
        changes = [(c["cells"], c["trains"], c["causes"]) for c in found["changes"]]
        return found["kept_trainings"], found["unused_models"], changes

    both = ["plain", "boosted"]
    assert after() == (3, 0, [])
    assert after("config.boost.weight=2", "variants.fast={train.rate: 3}") == (
        2,
        1,
        [
            (["boosted"], True, ["config.boost.weight was 1, and is 2"]),
            (["fast"], True, ["new in this sweep"]),
        ],
    )
    latency = "evaluate.latency was not set, and is [0, 1]"
    assert after("evaluate.latency=[0, 1]") == (3, 0, [(both, False, [latency])])
    (tmp_path / "data.txt").write_text("11")
    assert after() == (0, 2, [(both, True, [f"{tmp_path / 'data.txt'} has changed"])])
    assert "The store also keeps 2 final models from before the change" in plan(path).out
