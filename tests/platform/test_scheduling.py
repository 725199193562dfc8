"""Several workers whose reports arrive in any order."""

import random

import pytest

from lab import qualities, run_here, start, sweep_of
from simtune.engine.execution import Execution
from simtune.engine.executor import InProcess
from simtune.scheduling.forecast import Forecast
from simtune.store.attempts import Failure
from simtune.store.store import Store

SWEEP = sweep_of(
    config={"fault": {"kind": "diverge", "from_weight": 0.9}},
    grid={"train.rate": [1, 2]},
    variants={"off": {"boost.enabled": False}, "tuned": {}, "half": {"boost.weight": 0.5}},
    search={
        "trials": 5,
        "pruner": "successive_halving",
        "space": {"boost.weight": {"values": [0.1, 0.3, 0.5, 0.7, 0.8, 0.9]}},
    },
    seeds=[1, 2],
)


def run_shuffled(home, rng, reports):
    """As on Ray with three workers, one of which may die. Stops dead after so many reports."""
    driver, running, lost = start(SWEEP, home), {}, set()
    for _ in range(reports):
        while job := driver.next_job(slots=3):
            assert job.key not in running and len(running) < 3
            assert all(Store(home).attempt(ref).manifest for ref in job.inputs.values())
            running[job.key] = Execution(job, capture=True)
        if not running:
            break
        Forecast(driver.scheduler).remaining()
        key = rng.choice(list(running))
        if key not in lost and rng.random() < 0.05:
            lost.add(key)
            running.pop(key).close()
            driver.lose(key, Failure(cause="crash", message="lost"))
        elif not driver.report(key, running[key].step()):
            running.pop(key).close()
    for execution in running.values():
        execution.close()
    return driver.write_record(running=False)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_events_ends_with_right_numbers_and_no_stage_built_twice(tmp_path, seed):
    rng = random.Random(seed)
    early = run_shuffled(tmp_path, rng, rng.randrange(10, 60))
    record = run_shuffled(tmp_path, rng, 10_000)
    assert (early.state, record.state, len(record.trials)) == ("interrupted", "done", 10)
    assert {(t.key, t.state) for t in early.trials if t.state in ("done", "pruned")} <= {
        (t.key, t.state) for t in record.trials
    }
    expected = {}
    for rate in (1, 2):
        cell = f"tuned/train.rate={rate}"
        done = [t for t in record.trials if (t.cell, t.state) == (cell, "done")]
        best = max(trial.params["boost.weight"] for trial in done)
        for variant, weight in (("off", 0), ("tuned", best), ("half", 0.5)):
            for s in (1, 2):
                expected[f"{variant}/train.rate={rate}", s] = 100 + s + 4 * (rate + weight)
    assert qualities(record, by=("cell", "seed")) == pytest.approx(expected)
    keys = [manifest.parents[1] for manifest in tmp_path.glob("stages/*/*/*/manifest.json")]
    assert len(keys) == len(set(keys))
    again = run_here(SWEEP, tmp_path)
    assert (again.built, again.finals) == ({}, record.finals)
    assert [(t.id, t.state) for t in again.trials] == [(t.id, t.state) for t in record.trials]


def test_a_trial_goes_before_final_models_since_more_waits_for_it(tmp_path):
    driver = start(SWEEP, tmp_path)
    jobs = (job.key for job in InProcess.steps(driver))
    models = {f.training.task.key for cell in driver.scheduler.cells for f in cell.finals}
    trials = {study.trials[0].record.model_key for study in driver.scheduler.searches.open}
    assert models - trials and next(key for key in jobs if key in models | trials) in trials
