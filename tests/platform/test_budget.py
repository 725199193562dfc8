"""`budget.hours`, on a clock that only the trainings advance."""

import os
import time

import pytest

from lab import cli, run_here, start
from lab.bench import bench_sweep
from simtune.engine.execution import Execution
from simtune.engine.executor import InProcess

SEARCH = {"variant": "tuned", "sampler": "random", "space": {"x": {"low": 0, "high": 1}}}
NOISE = [0.9, -1.2, 0.4, -0.8, 1.1, -0.3, 0.7, -0.9]


@pytest.fixture
def minutes(monkeypatch):
    began = time.time()
    monkeypatch.setenv("BENCH_CLOCK", "0")
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, lambda: began + float(os.environ["BENCH_CLOCK"]))
    return lambda: float(os.environ["BENCH_CLOCK"]) / 60


def sweep(hours, **sections):
    """A training takes four minutes."""
    variants = {"base": {"x": 0}, "tuned": {}}
    own = {"config": {"seconds": 60}, "variants": variants, "seeds": [1, 2, 3]}
    return bench_sweep(**own | {"budget": {"hours": hours}} | sections)


@pytest.mark.parametrize("stop_after", [None, 12, 40])
@pytest.mark.parametrize(
    ("search", "each", "finals"),
    [
        ({"trials": 500}, 4, 24),
        ({}, 4, 24),
        ({"at": {"steps": 2}}, 2, 24),
        ({"at": {"steps": 2, "seconds": 60}, "trials": 500}, 2, 24),
    ],
)
def test_the_search_takes_what_the_finals_leave(
    tmp_path, minutes, search, each, finals, stop_after
):
    own = sweep(61 / 60, search=SEARCH | search)
    run_here(own, tmp_path, stop_after=stop_after)
    record = run_here(own, tmp_path)
    assert (record.state, len(record.finals)) == ("done", 6)
    assert ["ended the search early" in text for text in record.warnings] == [True] * (
        "trials" in search
    )
    assert 61 - each - 1 <= minutes() <= 61
    assert len(record.trials) == (61 - finals) // each or stop_after
    assert run_here(own, tmp_path).built == {}


def test_finals_that_are_longer_than_any_trial_are_foreseen(tmp_path, minutes):
    search = SEARCH | {"variant": None, "at": {"steps": 1}}
    record = run_here(sweep(0.51, variants={}, search=search), tmp_path)
    assert (len(record.trials), minutes()) == (30 - 12, 30)


def test_a_raised_budget_lets_the_search_go_on(tmp_path, minutes):
    first = run_here(sweep(0.55, search=SEARCH), tmp_path)
    second = run_here(sweep(1.1, search=SEARCH), tmp_path)
    assert [t.id for t in second.trials[:2]] == [t.id for t in first.trials]
    assert len(second.trials) == 2 + (66 - 32 - 12) // 4 and minutes() <= 66


def test_a_look_that_would_not_fit_is_not_begun(tmp_path, minutes):
    variants = {"base": {}, "new": {"quality": [each + 0.9 for each in NOISE]}}
    own = sweep(50 / 60, variants=variants, seeds={"min": 3, "max": 50})
    for _ in range(2):
        record = run_here(own, tmp_path)
        assert (record.state, len(record.finals), minutes()) == ("done", 2 * 5, 40)
    text = cli("results", "bench", "--home", tmp_path).out
    assert "These 5 seeds cannot tell" in text and "raise budget.hours" in text
    assert len(run_here(own | {"budget": {"hours": 1.1}}, tmp_path).finals) == 2 * 8


def test_finals_that_cannot_fit_are_announced_within_the_first_training(tmp_path, minutes):
    driver = start(sweep(0.25, search=SEARCH), tmp_path)
    known = next(minutes() for _ in InProcess.steps(driver) if driver.scheduler.warnings)
    assert known < 4
    assert (
        "need about 0:22:00 more, and budget.hours leaves 0:13:00" in driver.scheduler.warnings[0]
    )
    record = run_here(sweep(0.25, search=SEARCH), tmp_path)
    assert (record.state, len(record.trials), len(record.finals)) == ("done", 1, 6)
    assert "the budget is too small" in record.warnings[0]


@pytest.mark.parametrize("limit", [{"budget": {"hours": 2}}, {"budget": None}])
def test_a_study_leaves_time_for_the_one_that_waits_for_its_winner(tmp_path, minutes, limit):
    variants = {"base": {"x": 0}, "a": {}, "b": {"against": "a", "tilt": 1}}
    search = SEARCH | {"variant": None, "objectives": {"risk": "min"}}
    search |= {} if limit["budget"] else {"hours": 1}
    record = run_here(sweep(1, variants=variants, seeds=[1], search=search) | limit, tmp_path)
    a, b = (sum(trial.cell == name for trial in record.trials) for name in "ab")
    assert min(a, b) >= 5 and abs(a - b) <= 3


def test_a_resumed_run_knows_how_many_workers_the_budget_has(tmp_path, minutes):
    """After the first look, 11 minutes are left: enough for four more trainings side by side."""
    own = sweep(
        35 / 60, variants={"base": {}, "new": {"quality": NOISE}}, seeds={"min": 3, "max": 5}
    )
    driver = start(own, tmp_path)
    while len(driver.scheduler.cells[0].finals) == 3:
        job = driver.next_job(slots=1)
        driver.scheduler.ledger.slots = 4
        execution = Execution(job, capture=False)
        while driver.report(job.key, execution.step()):
            pass
    driver.write_record(running=False)
    assert [len(cell.finals) for cell in start(own, tmp_path).scheduler.cells] == [5, 5]
