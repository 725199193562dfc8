"""Pruning within a study. Quality rises with the weight at every step, so 0.5 is hopeless."""

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.trial import TrialState

from lab import qualities, run_here, sweep_of
from lab.bench import bench_sweep
from simtune import InputError
from simtune.search.pruning import below_median, outside_best_third
from simtune.store.store import Store


def pruned_sweep(pruner="median", weights=(2, 3, 4, 0.5, 5), **sections):
    space = {"boost.weight": {"values": list(weights)}}
    return sweep_of(search={"sampler": "grid", "pruner": pruner, "space": space}, **sections)


def states(record):
    return [trial.state for trial in record.trials]


ONE_PRUNED = ["done", "done", "done", "pruned", "done"]


def test_nothing_is_pruned_by_default(tmp_path):
    sweep = pruned_sweep()
    del sweep["search"]["pruner"]
    assert states(run_here(sweep, tmp_path)) == ["done"] * 5


@pytest.mark.parametrize("pruner", ["median", "successive_halving"])
def test_a_hopeless_trial_stops_early_and_keeps_only_its_last_checkpoint(tmp_path, pruner):
    record = run_here(pruned_sweep(pruner, config={"train.keep_last": 3}), tmp_path)
    assert (states(record), qualities(record)) == (ONE_PRUNED, {"default": 101 + 4 * 6})
    attempt = Store(tmp_path).attempt(record.trials[3].attempt)
    assert ([point.step for point in attempt.curve()], attempt.manifest) == ([1], None)
    assert [int(saved.folder.name) for saved in attempt.checkpoints()] == [1]
    assert record.trials[3].valid["quality"] is None


def test_pruning_follows_the_direction(tmp_path):
    sweep = pruned_sweep(weights=(4, 3, 2, 5, 0.5))
    assert states(run_here(sweep, tmp_path, ["search.objectives={quality: min}"])) == ONE_PRUNED


def test_a_weak_cell_is_not_pruned_by_a_strong_one(tmp_path):
    record = run_here(pruned_sweep(grid={"train.rate": [5, -50]}), tmp_path)
    assert states(record) == ONE_PRUNED * 2


def test_a_pruned_training_goes_on_if_a_cell_wants_it(tmp_path):
    sweep = pruned_sweep(variants={"tuned": {}, "low": {"boost.weight": 0.5}})
    run_here(sweep, tmp_path, stop_after=0)
    record = run_here(sweep | {"seeds": [1001]}, tmp_path)  # the search's own
    assert states(record) == ONE_PRUNED
    assert qualities(record)["low"] == 101 + 4 * 1.5
    assert record.built["training"] == 5


def test_a_cell_that_wants_a_pruned_training_later_resumes_it(tmp_path, capsys):
    run_here(pruned_sweep(), tmp_path)
    capsys.readouterr()
    record = run_here(sweep_of("other", config={"boost.weight": 0.5}, seeds=[1001]), tmp_path)
    assert qualities(record) == {"default": 101 + 4 * 1.5}
    assert "working on step 1" not in capsys.readouterr().out


def test_a_stored_training_replays_its_curve_to_the_pruner(tmp_path):
    run_here(pruned_sweep("none", name="unpruned"), tmp_path)
    record = run_here(pruned_sweep(), tmp_path)
    assert (states(record), record.built) == (ONE_PRUNED, {})


def test_a_decision_stands_on_the_next_run_and_falls_with_the_pruner(tmp_path):
    run_here(pruned_sweep(), tmp_path)
    again = run_here(pruned_sweep(), tmp_path)
    assert (states(again), again.built) == (ONE_PRUNED, {})
    unpruned = run_here(pruned_sweep("none"), tmp_path)
    assert (states(unpruned), unpruned.trained) == (["done"] * 5, 1)


def test_a_rerun_judges_a_pruned_trial_again(tmp_path, monkeypatch):
    first = run_here(pruned_sweep(), tmp_path)
    monkeypatch.setenv("LAB_DRIFT", "1")
    second = run_here(pruned_sweep(), tmp_path, rerun=["pretraining"])
    assert states(second) == ONE_PRUNED
    assert second.trials[3].attempt not in (None, first.trials[3].attempt)


def test_a_pruner_that_sees_no_curve_says_so(tmp_path):
    record = run_here(pruned_sweep(), tmp_path, ["search.objectives={cost: min}"])
    assert states(record) == ["done"] * 5
    assert "nothing can be pruned" in record.warnings[0]


def test_a_search_at_a_latency_that_no_curve_follows_cannot_be_pruned(tmp_path):
    search = {"trials": 1, "pruner": "median", "space": {"boost.weight": {"values": [1, 2]}}}
    sweep = sweep_of(search=search, evaluate={"latency": [0, 3]})
    assert run_here(sweep, tmp_path).warnings == []
    with pytest.raises(InputError, match="scored at latency 3, but its training reports no curve"):
        run_here(sweep, tmp_path, ["search.latency=3"])


@pytest.mark.parametrize("pruner", ["median", "successive_halving"])
@pytest.mark.parametrize(("latency", "best"), [(1, 4), (9, 0), (None, 0)])
def test_trials_are_pruned_at_the_latency_that_they_are_scored_at(tmp_path, pruner, latency, best):
    """Quality rises with x at latency 1, and falls three times as fast at latency 9."""
    space = {"x": {"values": [2, 1.5, 2.5, 4, 0]}}
    search = {"sampler": "grid", "pruner": pruner, "latency": latency, "space": space}
    record = run_here(
        bench_sweep(config={"latencies": [1, 9], "tilt": -0.5}, search=search), tmp_path
    )
    by_x = {trial.params["x"]: trial for trial in record.trials}
    assert by_x[best].winner and by_x[4 - best].state == "pruned"


@pytest.mark.parametrize("pruner", ["median", "successive_halving"])
def test_a_trial_that_cannot_win_sets_no_bar(tmp_path, pruner):
    space = {"boost.weight": {"values": [9, 8, 7, 1, 2, 3, 0.5]}}
    bound = {"cost": {"max": 3}}
    search = {"sampler": "grid", "pruner": pruner, "space": space, "constraints": bound}
    for _ in range(2):
        record = run_here(sweep_of(search=search), tmp_path)
        assert states(record) == ["done"] * 6 + ["pruned"]
        assert qualities(record) == {"default": 101 + 4 * 4}


@given(st.lists(st.lists(st.integers(0, 9), min_size=10, max_size=10), min_size=1, max_size=12))
def test_without_constraints_the_rules_agree_with_optunas(curves):
    median = optuna.pruners.MedianPruner(n_startup_trials=3)
    for pruner in (median, optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3)):
        study, finished, seen = optuna.create_study(pruner=pruner), [], []
        for curve in curves:
            trial = study.ask()
            for step, value in enumerate(curve, 1):
                trial.report(value, step)
                own = curve[:step]
                rule = below_median(own, finished), outside_best_third(own, seen, [])
                pruned = trial.should_prune()
                assert pruned == rule[pruner is not median]
                if pruned:
                    break
            study.tell(trial, state=TrialState.PRUNED) if pruned else study.tell(trial, value)
            seen.append(own)
            finished += [] if pruned else [own]
