"""plan, run, status and show, the Python functions, and what a run says as it goes."""

import contextlib
import io
import json
import re
import subprocess
import sys

import pytest
from rich.console import Console

import simtune
from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from simtune.engine.executor import InProcess
from simtune.runner.driver import Driver
from simtune.runner.progress import ProgressView
from simtune.store.attempts import Point
from simtune.store.heartbeat import sole_driver
from simtune.store.store import Store

SEARCH = {"sampler": "grid", "space": {"boost.weight": {"values": [1e-05, 2]}}}
FRAIL = {"sound": {}, "frail": {"fault": {"kind": "crash"}}}


def test_plan_lists_the_work_and_writes_nothing(tmp_path):
    variants = {"base": {"boost.enabled": False}, "tuned": {}}
    path = write_sweep(tmp_path, variants=variants, search=SEARCH, seeds=[1, 2])
    outcome = cli("plan", path, "--home", tmp_path / "home")
    assert outcome.status == 0 and not (tmp_path / "home").exists()
    assert "Search for tuned\n  over boost.weight\n  0 trials done, 2 to run" in outcome.out
    # 3 pretrainings, 2 trials and 4 finals; the finals on 2 splits, and the trials on 1.
    assert "To run: 9 trainings, 10 evaluations (an estimate" in outcome.out


def test_plan_without_data_opens_no_file_and_counts_nothing_as_done(tmp_path):
    run_here(sweep_of(), tmp_path)
    path = write_sweep(tmp_path, grid={"data": [None, "absent.txt"]})
    assert cli("plan", path, "--home", tmp_path).status == 2
    assert cli("plan", path, "--home", tmp_path, "--no-data", "--json").json()["trainings"] == 4


def test_plan_prints_json_alone_and_imports_nothing_heavy(tmp_path):
    (tmp_path / "chatty.py").write_text(
        "import atexit, sys\nfrom lab.recipe import Lab\nprint('hello')\n"
        "heavy = {'torch', 'ray', 'mlflow', 'optuna', 'pandas'}\n"
        "atexit.register(lambda: print(heavy & set(sys.modules) or 'light', file=sys.stderr))\n"
    )
    path = write_sweep(tmp_path, trainable="chatty:Lab")
    command = [sys.executable, "-m", "simtune", "plan", path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (json.loads(done.stdout)["trainings"], done.stderr) == (2, "hello\nlight\n")


def test_run_ends_with_the_table_and_a_second_run_builds_nothing(tmp_path):
    path = write_sweep(tmp_path, search=SEARCH)
    first = cli("run", path, "--home", tmp_path, "--no-ray")
    assert first.status == 0
    assert re.search(r"default +0 +113\.00 +2\.0\n", first.out)
    assert f"simtune results lab --trials --home {tmp_path}" in first.out
    assert "trained default trial 1" in first.err
    # With nothing to build, Ray is not even started.
    frame = simtune.run(path, home=tmp_path)
    assert list(frame["quality"]) == [13, 113] and Store(tmp_path).read_sweep("lab").built == {}


def test_a_failure_gives_status_1_its_cause_and_the_other_rows_as_json(tmp_path):
    outcome = cli(
        "run", write_sweep(tmp_path, variants=FRAIL), "--home", tmp_path, "--no-ray", "--json"
    )
    assert outcome.status == 1
    assert [row["cell"] for row in json.loads(outcome.out)] == ["sound", "sound"]
    assert re.search("error: frail has no result: training .*the flask broke", outcome.err)
    suggested = re.search(r"simtune (show .*?)  #", outcome.err)[1]
    assert 'raise RuntimeError("the flask broke")' in cli(*suggested.split()).out


def test_python_raises_for_a_cell_without_a_result_and_warns_of_partial_results(tmp_path):
    with pytest.raises(simtune.IncompleteSweep, match=r"frail: .*the flask broke"):
        simtune.run(sweep_of(variants=FRAIL), home=tmp_path, ray=False)
    with pytest.warns(UserWarning, match="lab is incomplete: frail"):
        assert list(simtune.results("lab", home=tmp_path)["quality"]) == [5, 105]
    with pytest.raises(simtune.InputError, match="did you mean seeds"):
        simtune.run(sweep_of(seed=1), home=tmp_path)


def test_results_in_python_are_those_of_the_command(tmp_path, monkeypatch):
    run_here(sweep_of(search=SEARCH), tmp_path)
    monkeypatch.setenv("SIMTUNE_HOME", str(tmp_path))
    for options in ([], ["--trials"]):
        frame = simtune.results("lab", trials=bool(options))
        rows = cli("results", "lab", "--json", *options).json()
        assert list(frame.pop("params.boost.weight")) == [r["params"]["boost.weight"] for r in rows]
        assert frame.to_dict("records") == rows


def test_status_follows_a_sweep_through_its_states(tmp_path):
    def status():
        return cli("status", "lab", "--home", tmp_path, "--json").json()

    assert "No sweep has run" in cli("status", "--home", tmp_path).out
    assert cli("status", "lab", "--home", tmp_path).status == 2
    driver = start(sweep_of(search=SEARCH), tmp_path)
    with sole_driver(driver.scheduler.folder), contextlib.closing(InProcess.steps(driver)) as steps:
        for _ in range(3):
            next(steps)
        driver.write_record(running=True)
        assert (status()["state"], status()["cells"][0]["state"]) == ("running", "searching")
        assert [(m["step"], m["total"]) for m in status()["training"]] == [(2, 4)]
    assert (status()["state"], status()["training"]) == ("interrupted", [])
    run_here(sweep_of(search=SEARCH), tmp_path)
    run_here(sweep_of("other", variants=FRAIL), tmp_path)
    lines = cli("status", "--home", tmp_path).out.splitlines()
    assert lines[0].startswith("lab: done, 1 of 1 cells done; trials: 2 done")
    assert lines[1].startswith("other: failed, 1 of 2 cells done")
    assert re.search("frail: failed: .*flask", cli("status", "other", "--home", tmp_path).out)


def test_show_gives_a_models_settings_node_and_log(tmp_path):
    model = run_here(sweep_of(search=SEARCH), tmp_path).finals[0]
    shown = cli("show", model.id, "--home", tmp_path, "--json").json()
    assert (shown["sweep"], shown["params"]) == ("lab", {"boost.weight": 2})
    assert (shown["settings"]["train"]["steps"], shown["valid"]["quality"]) == (4, 13)
    assert shown["stage"]["node"] and shown["stage"]["log"].endswith("valid/quality=13\n")
    for unknown in ("0123456789", "*", f"{model.id[:10]}-zzzz"):
        assert cli("show", unknown, "--home", tmp_path).status == 2


def test_show_finds_the_stage_that_a_failure_names(tmp_path):
    fault = {"kind": "crash", "stage": "pretraining"}
    message = run_here(sweep_of(config={"fault": fault}), tmp_path).cells[0].message
    stage_id = re.match(r"pretraining (\w+):", message)[1]
    stage = cli("show", stage_id, "--home", tmp_path, "--json").json()["stage"]
    assert stage["kind"] == "pretraining" and "build_pretraining" in stage["traceback"]


def test_the_sweep_that_show_prints_runs_anywhere_and_trains_nothing(tmp_path):
    (tmp_path / "data.txt").write_text("10")
    config = {"data": "data.txt", "rule": {"type": "fixed", "label": "1e-4"}}
    search = SEARCH | {"at": {"train.steps": 1}}
    record = run_here(write_sweep(tmp_path, config=config, search=search, seeds=[3, 4]), tmp_path)
    pinned = tmp_path / "elsewhere" / "pinned.yaml"
    pinned.parent.mkdir()
    for model, quality in ((record.finals[1], 115 + 4 * 3), (record.trials[0], 112 + 1.00001)):
        pinned.write_text(cli("show", model.id, "--home", tmp_path, "--sweep").out)
        again = run_here(pinned, tmp_path)
        assert (again.trained, [final.id for final in again.finals]) == (0, [model.id])
        assert qualities(again) == {"default": pytest.approx(quality)}


def watched(sweep, home, terminal=False):
    scheduler, text = start(sweep, home).scheduler, io.StringIO()
    view = ProgressView(scheduler, Console(file=text, force_terminal=terminal, width=200))
    return Driver(scheduler, view.refresh), view, text


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_tells_of_each_training_crash_and_pruning_as_it_happens(tmp_path, terminal):
    search = {**SEARCH, "pruner": "successive_halving"}
    search["space"] = {"boost.weight": {"values": [2, 1]}}
    variants = {"[red]": {}, "frail": {"boost.weight": 0, "fault": {"kind": "crash"}}}
    driver, view, text = watched(sweep_of(variants=variants, search=search), tmp_path, terminal)
    with view.shown():
        InProcess().run(driver)
    said = text.getvalue()
    assert "trained base for [red] trial 0" in said
    assert re.search(r"trained \[red\] trial 0 in .*4/4 .*valid/quality 13\.00", said)
    assert "pruned [red] trial 1" in said
    assert said.count("frail seed 1 failed, and is tried again: RuntimeError: the flask") == 1
    assert len(re.findall(r"frail seed 1 failed with boost.weight=0, .*: RuntimeError", said)) == 1


def test_time_left_comes_from_the_pace_of_the_running_training(tmp_path, monkeypatch):
    monkeypatch.setattr("simtune.runner.progress._SECONDS_BETWEEN_LINES", 0)
    run_here(sweep_of("pretrained"), tmp_path)
    driver, view, text = watched(sweep_of(grid={"train.rate": [2, 3]}), tmp_path)
    entry = driver.scheduler.start_next(slots=1)
    points = [Point(step=step, total=4, time=1e10 + 600 * step, metrics={}) for step in (1, 2)]
    driver.scheduler.states.progress(entry, points)
    view.refresh()
    # Two steps of ten minutes, another training of four, and a second for each of 8 small stages.
    assert "trainings 0/2, evaluations to go 4, about 1:00:08 left" in text.getvalue()
