"""Editing a sweep: what is finished is never computed again, and `plan` knows what is left."""

import pytest

from lab import cli, qualities, run_here, sweep_of, write_sweep
from simtune.store.store import Store

VARIANTS = {"baseline": {"boost.enabled": False}, "boosted": {"boost.weight": 1}}


def searched(space, **search):
    return sweep_of(search={"sampler": "grid", "space": space} | search)


def weights(*values):
    return {"boost.weight": {"values": list(values)}}


@pytest.mark.parametrize(
    ("override", "built"),
    [
        ("config.note=other", {}),
        ("config.train.keep_last=3", {}),
        ("resources.cpu=2", {}),
        ("name=second", {}),
        ("variants.baseline.boost.parts=[b]", {}),
        ("evaluate.metrics=[lag]", {"scoring": 4}),
        ("evaluate.latency=[0, 3]", {"measuring": 4, "scoring": 4}),
        ("config.tests={test: 100, news: 7}", {"measuring": 2, "scoring": 2}),
        ("seeds=[1, 2]", {"pretraining": 1, "training": 2, "measuring": 4, "scoring": 4}),
        ("variants.more.boost.weight=2", {"training": 1, "measuring": 2, "scoring": 2}),
    ],
)
def test_an_edit_builds_only_what_it_affects_and_as_planned(tmp_path, override, built):
    path = write_sweep(tmp_path, variants=VARIANTS)
    run_here(path, tmp_path)
    plan = cli("plan", path, "--home", tmp_path, "--json", "--set", override).json()
    record = run_here(path, tmp_path, [override])
    assert record.built == plan["stages"] == built
    assert plan["trainings"] == built.get("pretraining", 0) + built.get("training", 0)
    assert (plan["evaluations"], plan["estimate"]) == (built.get("scoring", 0), False)


def test_a_second_sweep_reuses_the_first_ones_baseline(tmp_path):
    first = run_here(sweep_of("first"), tmp_path)
    second = run_here(sweep_of("second", variants=VARIANTS), tmp_path)
    assert (second.trained, second.finals[0].attempt) == (1, first.finals[0].attempt)


@pytest.mark.parametrize(
    "search",
    [
        {"sampler": "grid", "space": weights(1, 2, 3)},
        {"trials": 4, "space": {"boost.weight": {"low": 1, "high": 2}}},
        {"trials": 9, "space": weights(1, 2), "at": {"train.steps": 1}},
        {"trials": 2, "space": weights(1, 2, 3), "variant": "tuned", "latency": 1},
    ],
)
@pytest.mark.parametrize("stop_after", [0, 4])
def test_the_plan_of_a_search_counts_what_is_then_built(tmp_path, search, stop_after):
    variants = {"baseline": VARIANTS["baseline"], "tuned": {}, "slow": {"train.rate": 0}}
    sections = {"variants": variants, "seeds": [1, 2], "evaluate": {"latency": [0, 1]}}
    path = write_sweep(tmp_path, search=search, **sections)
    run_here(path, tmp_path, stop_after=stop_after)
    plan = cli("plan", path, "--home", tmp_path, "--json").json()
    record = run_here(path, tmp_path)
    assert (plan["stages"], plan["estimate"]) == (record.built, True)
    after = cli("plan", path, "--home", tmp_path, "--json").json()
    assert (after["trainings"], after["evaluations"], after["estimate"]) == (0, 0, False)


def test_trials_that_fit_a_new_space_stay_and_count(tmp_path):
    run_here(searched(weights(1, 2, 5)), tmp_path)
    record = run_here(
        searched({"boost.weight": {"low": 1, "high": 3}}, sampler="tpe", trials=3), tmp_path
    )
    tried = [trial.params["boost.weight"] for trial in record.trials]
    assert (tried[:2], len(tried), record.trained) == ([1, 2], 3, 1 + 1)
    assert qualities(record) == {"default": pytest.approx(105 + 4 * max(tried))}


def test_trials_stay_when_the_space_gains_or_loses_a_key(tmp_path):
    run_here(searched(weights(1, 2)), tmp_path)
    wider = run_here(
        searched(weights(1, 2) | {"train.rate": {"values": [3, 1]}}, trials=3), tmp_path
    )
    assert [tuple(t.params.values()) for t in wider.trials] == [(1, 1), (2, 1), (1, 3)]
    assert wider.trained == 1 + 1  # the new trial wins
    narrow = run_here(searched(weights(1, 2)), tmp_path)
    assert ([t.params["boost.weight"] for t in narrow.trials], narrow.built) == ([1, 2], {})


def test_trials_of_another_config_do_not_count(tmp_path):
    sweep = searched(weights(1, 2))
    run_here(sweep, tmp_path)
    record = run_here(sweep, tmp_path, ["config.train.rate=2"])
    assert [trial.valid["quality"] for trial in record.trials] == [13, 17]


def test_earlier_trials_are_scored_on_a_new_objective(tmp_path):
    run_here(searched(weights(2, 4)), tmp_path)
    record = run_here(searched(weights(2, 4), objectives={"thrift": "max"}), tmp_path)
    assert [(t.valid["thrift"], t.winner) for t in record.trials] == [(0.5, True), (0.25, False)]
    assert (record.trained, qualities(record)) == (1, {"default": 113})  # the new final


def test_a_dropped_variant_leaves_the_tables_but_not_the_store(tmp_path):
    run_here(sweep_of(variants=VARIANTS), tmp_path)
    run_here(sweep_of(variants={"baseline": VARIANTS["baseline"]}), tmp_path)
    assert qualities(Store(tmp_path).read_sweep("lab")) == {"baseline": 105}
    assert run_here(sweep_of(variants=VARIANTS), tmp_path).built == {}


@pytest.mark.parametrize(("keep", "steps"), [(0, []), (1, [4]), (3, [4, 3, 2])])
def test_a_finished_training_keeps_its_result_and_its_last_checkpoints(tmp_path, keep, steps):
    record = run_here(sweep_of(config={"train.keep_last": keep}), tmp_path)
    attempt = Store(tmp_path).attempt(record.finals[0].attempt)
    assert [int(saved.folder.name) for saved in attempt.checkpoints()] == steps
    assert attempt.intact()


def test_no_run_removes_what_an_earlier_one_left(tmp_path):
    run_here(searched(weights(1, 2)), tmp_path)
    before = set((tmp_path / "stages").rglob("*"))
    run_here(sweep_of(config={"train.keep_last": 0}), tmp_path, rerun=["pretraining"])
    assert before < set((tmp_path / "stages").rglob("*"))
