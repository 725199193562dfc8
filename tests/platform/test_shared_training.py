"""Cells and trials that share one training, and differ in `test_policy` alone."""

import pytest
from mlflow import MlflowClient

from lab import cli, qualities, run_here, sweep_of, write_sweep
from simtune import stored
from simtune.comparing.curves import curves_of
from simtune.store.store import Store
from simtune.tracking.database import embedded_uri

BONUS = "test_policy.bonus"


def searching(bonuses, pruner="none", weights=None, **sections):
    space = {"boost.weight": {"values": weights}} if weights else {}
    space[BONUS] = {"values": bonuses}
    return sweep_of(search={"sampler": "grid", "pruner": pruner, "space": space}, **sections)


def trainings(home):
    return len(list(home.glob("stages/training/*/*")))


def states(record):
    return [trial.state for trial in record.trials]


@pytest.mark.parametrize(
    "sweep",
    [
        sweep_of(grid={BONUS: [0, 2, 3]}),
        sweep_of(variants={"a": {}, "b": {BONUS: 2}, "c": {"test_policy": {"bonus": 3}}}),
        searching([0, 2, 3]),
    ],
)
def test_one_training_is_planned_and_built(tmp_path, sweep):
    plan = cli("plan", write_sweep(tmp_path, **sweep), "--home", tmp_path, "--json").json()
    # The lab's one model rests on one pretraining.
    assert (plan["trainings"], plan["stages"]["training"], plan["warnings"]) == (2, 1, [])
    record = run_here(sweep, tmp_path)
    models = record.trials or record.finals
    assert [model.valid["quality"] for model in models] == [5, 7, 8]
    assert len({model.id for model in (*record.trials, *record.finals)}) == trainings(tmp_path) == 1
    assert max(qualities(record).values()) == 108


@pytest.mark.parametrize("stop_after", [3, 6, 8, 10])
def test_each_trial_keeps_its_own_scores_across_a_resume(tmp_path, stop_after):
    search = {"trials": 4, "pruner": "median", "space": {BONUS: {"low": 0, "high": 9}}}
    early = run_here(sweep_of(search=search), tmp_path, stop_after=stop_after)
    record = run_here(sweep_of(search=search), tmp_path)
    bonuses = [trial.params[BONUS] for trial in record.trials]
    assert early.state == "interrupted" and len(set(bonuses)) == 4
    assert [trial.params[BONUS] for trial in early.trials] == bonuses[: len(early.trials)]
    assert [t.valid["quality"] for t in record.trials] == pytest.approx([5 + b for b in bonuses])
    assert qualities(record) == {"default": pytest.approx(105 + max(bonuses))}
    assert len(list(tmp_path.glob("stages/training/*/*/manifest.json"))) == 1
    again = run_here(sweep_of(search=search), tmp_path)
    assert (again.built, again.trials) == ({}, record.trials)


def test_another_rule_scores_a_searchs_trials_again_and_trains_nothing(tmp_path):
    search = {"trials": 3, "space": {"boost.weight": {"low": 0, "high": 1}}}
    first = run_here(sweep_of(search=search), tmp_path)
    second = run_here(sweep_of(search=search, grid={BONUS: [1, 2]}), tmp_path)
    expected = [trial.valid["quality"] + bonus for bonus in (1, 2) for trial in first.trials]
    assert [trial.valid["quality"] for trial in second.trials] == pytest.approx(expected)
    assert second.trained == 0


@pytest.mark.parametrize("pruner", ["median", "successive_halving"])
def test_a_curve_is_never_pruned_against_itself(tmp_path, pruner):
    record = run_here(searching([5, 4, 3, 2, 1, 0, 6], pruner), tmp_path)
    assert (states(record), record.warnings) == (["done"] * 7, [])


@pytest.mark.parametrize("pruner", ["median", "successive_halving"])
@pytest.mark.parametrize("weights", [[2, 3, 4, 0.5, 5], [4, 3, 2, 1], [1, 2, 3, 4, 9, 5, 6, 7, 8]])
def test_trainings_are_pruned_alike_however_many_trials_share_them(tmp_path, pruner, weights):
    alone = states(run_here(searching([0], pruner, weights), tmp_path / "alone"))
    expected = [state for state in alone for _ in range(3)]
    for _ in range(2):
        record = run_here(searching([0, 1, 2], pruner, weights), tmp_path / "shared")
        assert states(record) == expected
    assert trainings(tmp_path / "shared") == len(weights) + 1  # the final


def test_gc_keeps_the_model_that_losers_share_with_the_winner(tmp_path):
    sweep = searching([0, 1], weights=[1, 2])
    record = run_here(sweep, tmp_path)
    freed = cli("gc", "--losers", "--yes", "--home", tmp_path, "--json").json()
    assert [model["id"] for model in freed["models"]] == [record.trials[0].id]
    assert stored.stage_output(record.trials[2].id, tmp_path).is_dir()
    again = run_here(sweep, tmp_path)
    assert (again.built, qualities(again)) == ({}, {"default": 101 + 4 * 3 + 1})


def test_show_and_export_tell_the_uses_of_a_model_apart(tmp_path):
    model = run_here(searching([0, 3, 2]), tmp_path).finals[0].id
    shown = cli("show", model, "--home", tmp_path, "--json").json()
    assert (shown["params"], shown["valid"]["quality"]) == ({BONUS: 3}, 8)
    others = {name: each["valid"]["quality"] for name, each in shown["also"].items()}
    assert others == {"default trial 0": 5, "default trial 2": 7}
    read = {split: i["reading"] for (split, _), i in stored.scored_inputs(model, tmp_path).items()}
    assert '"quality": 7' in (read["default trial 2/valid"] / "state.json").read_text()
    assert '"quality": 108' in (read["default seed 1/test"] / "state.json").read_text()
    (tmp_path / "own.yaml").write_text(cli("show", model, "--home", tmp_path, "--sweep").out)
    again = run_here(tmp_path / "own.yaml", tmp_path)
    assert (again.trained, list(qualities(again).values())) == (0, [108, 105, 107])


def test_each_rule_has_its_own_rows_curve_and_verdict(tmp_path):
    evaluate = {"metrics": ["quality", "lag"], "latency": [1, 3]}
    variants = {"base": {}, "eager": {BONUS: -2}, "patient": {BONUS: 3}}
    record = run_here(sweep_of(variants=variants, seeds=[1, 2], evaluate=evaluate), tmp_path)
    found = {c.name: [c.mean(p, "quality") for p in c.points] for c in curves_of([record])}
    assert found == {"base": [106.5, 108.5], "eager": [104.5, 106.5], "patient": [109.5, 111.5]}
    rows = cli("results", "lab", "--verdicts", "--json", "--home", tmp_path).json()
    verdicts = [(r["system"], r["verdict"], r["difference"]) for r in rows if r["primary"]]
    assert verdicts == [("eager", "hurt", -2), ("patient", "helped", 3)]
    lines = cli("results", "lab", "--home", tmp_path).out.splitlines()
    assert [line.split()[2] for line in lines if line.startswith("eager  ")] == ["104.50", "106.50"]
    assert trainings(tmp_path) == 2


def test_mlflow_has_a_run_for_each_with_the_shared_curve(tmp_path):
    run_here(searching([0, 2], variants={"tuned": {}, "fixed": {BONUS: 1}}), tmp_path)
    assert cli("sync", "--home", tmp_path).status == 0
    client = MlflowClient(embedded_uri(Store(tmp_path)))
    runs = client.search_runs([client.get_experiment_by_name("lab").experiment_id])
    models = [run for run in runs if run.data.tags["kind"] in ("trial", "model")]
    assert sorted((run.info.run_name, run.data.metrics["valid_quality"]) for run in models) == [
        ("fixed seed 1", 6),
        ("tuned seed 1", 7),
        ("tuned trial 0", 5),
        ("tuned trial 1", 7),
    ]
    assert {len(client.get_metric_history(r.info.run_id, "valid/quality")) for r in models} == {4}
    results = [run.data.metrics["quality"] for run in runs if run.data.tags["kind"] == "result"]
    assert sorted(results) == [106, 107]
