"""Crashes, divergence and interruptions."""

import re

import pytest

from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from simtune.engine.execution import Execution
from simtune.engine.executor import InProcess
from simtune.engine.failures import explain_loss
from simtune.errors import StageError
from simtune.scheduling.snapshot import stage_warnings
from simtune.store.attempts import Failure
from simtune.store.records import ModelRecord
from simtune.store.store import Store

WEIGHTS = {"sampler": "grid", "space": {"boost.weight": {"values": [1, 2, 3]}}}


def attempts(home, kind="training"):
    return Store(home).attempts(kind, "*")


def steps_worked(capsys):
    return [int(step) for step in re.findall(r"working on step (\d+)", capsys.readouterr().out)]


@pytest.mark.parametrize("kind", ["crash", "exit"])
def test_a_crash_is_retried_and_resumes(tmp_path, capsys, kind):
    record = run_here(sweep_of(config={"fault": {"kind": kind, "times": 1}}), tmp_path)
    assert (record.state, qualities(record)) == ("done", {"default": 105})
    assert (len(attempts(tmp_path)), steps_worked(capsys)) == (2, [1, 2, 3, 4])
    assert [point.step for point in attempts(tmp_path)[0].curve()] == [1, 2, 3, 4]


def test_the_same_crash_again_fails_the_cell_until_the_next_run(tmp_path):
    sweep = sweep_of(variants={"sound": {}, "frail": {"fault": {"kind": "crash", "times": 2}}})
    record = run_here(sweep, tmp_path)
    assert (record.state, qualities(record)) == ("failed", {"sound": 105})
    assert "RuntimeError: the flask broke" in record.cells[1].message
    record = run_here(sweep, tmp_path)
    assert (record.state, record.trained) == ("done", 1)
    assert qualities(record) == {"sound": 105, "frail": 105}


def test_without_ray_a_cuda_error_stops_the_run_before_it_fails_other_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_POISONED", "")
    with pytest.raises(StageError, match="without --no-ray"):
        run_here(sweep_of(variants={"bad": {"fault": {"kind": "poison"}}, "good": {}}), tmp_path)
    assert len(attempts(tmp_path)) == 1


def test_a_failure_passes_to_all_that_depends_on_it(tmp_path):
    fault = {"kind": "crash", "stage": "pretraining"}
    record = run_here(sweep_of(config={"fault": fault}, grid={"train.rate": [1, 2]}), tmp_path)
    assert [cell.message.split()[0] for cell in record.cells] == ["pretraining"] * 2
    assert (len(attempts(tmp_path, "pretraining")), attempts(tmp_path)) == (2, [])


def test_a_failed_evaluation_gives_no_row_and_costs_no_training(tmp_path):
    sweep = sweep_of(config={"fault": {"kind": "crash", "stage": "measuring", "times": 2}})
    record = run_here(sweep, tmp_path)
    assert (record.state, qualities(record)) == ("failed", {})
    assert run_here(sweep, tmp_path).built == {"measuring": 2, "scoring": 2}


def test_a_trial_that_diverges_uses_its_budget_and_is_no_failure(tmp_path):
    search = {**WEIGHTS, "trials": 2, "space": {"boost.weight": {"values": [3, 1, 2]}}}
    sweep = sweep_of(config={"fault": {"kind": "diverge", "from_weight": 3}}, search=search)
    record = run_here(sweep, tmp_path)
    assert [trial.state for trial in record.trials] == ["diverged", "done"]
    assert (record.state, record.warnings, qualities(record)) == ("done", [], {"default": 109})
    assert run_here(sweep, tmp_path).built == {}
    assert len(attempts(tmp_path)) == 2 + 1


def test_a_final_that_diverges_fails_its_cell_and_is_not_retried(tmp_path):
    for _ in range(2):
        record = run_here(sweep_of(config={"fault": {"kind": "diverge"}}), tmp_path)
        assert record.state == "failed" and "not finite" in record.cells[0].message
    assert len(attempts(tmp_path)) == 1


def test_a_crashed_trial_leaves_the_search_unfinished_and_can_win_on_the_next_run(tmp_path):
    fault = {"kind": "crash", "from_weight": 3, "times": 2}
    sweep = sweep_of(config={"fault": fault}, search=WEIGHTS)
    record = run_here(sweep, tmp_path)
    assert (record.state, record.finals) == ("failed", [])
    assert not any(trial.winner for trial in record.trials)
    assert "1 of 3 trials failed" in record.cells[0].message and "flask" in record.cells[0].message
    assert run_here(sweep, tmp_path).trials[2].winner
    record = run_here(sweep, tmp_path)  # the final model has the same fault
    assert (qualities(record), record.warnings) == ({"default": 117}, [])


def test_a_study_in_which_nothing_finishes_gives_the_cause(tmp_path):
    record = run_here(sweep_of(config={"fault": {"kind": "diverge"}}, search=WEIGHTS), tmp_path)
    assert re.match("no trial finished: training .*not finite", record.cells[0].message)


def test_an_interrupted_sweep_says_so_and_repeats_no_step(tmp_path, capsys):
    record = run_here(sweep_of(), tmp_path, stop_after=3)
    assert (record.state, qualities(record)) == ("interrupted", {})
    assert qualities(run_here(sweep_of(), tmp_path)) == {"default": 105}
    assert steps_worked(capsys) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("files/state.json", lambda text: text[:-3]),
        ("files/state.json", lambda text: text.replace("3", "8")),
        ("checkpoint.json", lambda text: text[:-3]),
    ],
)
@pytest.mark.parametrize(("keep", "steps"), [(2, [2, 3, 4]), (1, [1, 2, 3, 4])])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, capsys, name, damage, keep, steps):
    sweep = sweep_of(config={"train.keep_last": keep})
    run_here(sweep, tmp_path, stop_after=3)
    file = attempts(tmp_path)[0].checkpoints()[0].folder / name
    file.write_text(damage(file.read_text()))
    capsys.readouterr()
    assert qualities(run_here(sweep, tmp_path)) == {"default": 105}
    assert steps_worked(capsys) == steps


@pytest.mark.parametrize(
    "search",
    [
        {"pruner": "median", "sampler": "tpe"},
        {"pruner": "successive_halving", "constraints": {"cost": {"max": 0.8}}},
        {"objectives": {"quality": "max", "cost": "min"}},
    ],
)
def test_one_trial_at_a_time_gives_the_same_search_however_it_is_interrupted(tmp_path, search):
    space = {"boost.weight": {"low": 0, "high": 1}, "boost.parts": {"subset": ["a", "b", "c"]}}
    sweep = sweep_of(search={"trials": 10, "parallel": 1, "space": space} | search)

    def history(record):
        return [(t.params, t.state, t.valid, t.winner, t.id) for t in record.trials]

    whole = run_here(sweep, tmp_path / "whole")
    runs = 1
    while (record := run_here(sweep, tmp_path / "cut", stop_after=5)).state == "interrupted":
        runs += 1
    assert runs > 5
    assert history(record) == history(whole)
    assert any(trial.state == "pruned" for trial in whole.trials) == ("pruner" in search)


def test_a_damaged_checkpoint_is_named_and_an_unfinished_one_is_not(tmp_path):
    path = write_sweep(tmp_path, config={"train.keep_last": 2})
    run_here(path, tmp_path, stop_after=3)
    latest = attempts(tmp_path)[0].checkpoints()[0]
    (latest.files / "state.json").write_text("{")
    latest.folder.with_name("000000000003").mkdir()
    outcome = cli("run", path, "--home", tmp_path, "--no-ray")
    assert re.findall("warning: .*", outcome.err) == [
        f"warning: default seed 1: the checkpoint {latest.folder} is cut short or altered, so it "
        "resumes from step 1"
    ]
    assert "105.00" in outcome.out


def test_a_stage_without_enough_memory_is_told_what_to_lower(tmp_path):
    record = run_here(sweep_of(variants={"a": {}, "b": {"fault": {"kind": "memory"}}}), tmp_path)
    assert qualities(record) == {"a": 105}
    assert "it ran out of memory (MemoryError); lower its batch" in record.cells[1].message


@pytest.mark.parametrize(("reports", "losses", "state"), [(0, 6, "failed"), (1, 10, "done")])
def test_lost_workers_count_only_while_no_checkpoint_is_reached(tmp_path, reports, losses, state):
    driver = start(sweep_of(config={"train.steps": 20}), tmp_path)
    next(InProcess.steps(driver))
    for _ in range(losses):
        job = driver.next_job()
        execution = Execution(job, capture=True)
        for _ in range(reports):
            driver.report(job.key, execution.step())
        execution.close()
        driver.lose(job.key, Failure(cause="lost", message="pre-empted"))
    InProcess().run(driver)
    assert driver.write_record(running=False).state == state


@pytest.mark.parametrize(
    ("kind", "arguments", "node_alive", "expected"),
    [
        ("ActorDiedError", (), False, "its node has died"),
        ("ActorDiedError", (), True, "it was killed or crashed"),
        ("ActorUnavailableError", ("anything", None), True, "it stopped answering"),
        ("OutOfMemoryError", ("anything",), True, "ran out of memory; lower"),
        ("RuntimeEnvSetupError", ("first\nno such package",), True, "lost: no such package"),
    ],
)
def test_a_lost_worker_is_explained_by_the_type_of_rays_error(
    kind, arguments, node_alive, expected
):
    from ray import exceptions

    assert expected in explain_loss(getattr(exceptions, kind)(*arguments), node_alive).message


def test_warnings_that_differ_only_in_numbers_are_given_once():
    def final(cell, *texts):
        return ModelRecord.model_construct(cell=cell, notes={"warning": list(texts)})

    finals = [final("a", "59% are early", "odd"), final("a", "1,200.5% are early", "odd")]
    assert list(stage_warnings([*finals, final("b", "3% are early")])) == [
        "a: 59% are early (and 1 like it, with other numbers)",
        "a: odd",
        "b: 3% are early",
    ]
