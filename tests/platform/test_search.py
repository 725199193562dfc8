"""Studies, spaces, objectives and winners."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from simtune import InputError
from simtune.evidence.pareto import pareto_front

WEIGHT = {"boost.weight": {"low": 0.1, "high": 1}}
RULES = [{"type": "free"}, {"type": "fixed", "wait": 2}]


def grid_of(*weights, **more):
    return {"sampler": "grid", "space": {"boost.weight": {"values": list(weights)}}} | more


def tried(record, key="boost.weight"):
    return [trial.params[key] for trial in record.trials]


def winner(record):
    (found,) = [trial for trial in record.trials if trial.winner]
    return found.params


def test_each_cell_has_a_study_with_the_whole_budget_at_a_seed_of_its_own(tmp_path):
    sweep = sweep_of(
        grid={"train.rate": [1, 2]}, seeds=[7, 3], search={"trials": 3, "space": WEIGHT}
    )
    record = run_here(sweep, tmp_path)
    assert [(t.cell, t.trial, t.seed) for t in record.trials] == [
        (f"default/train.rate={rate}", number, 1001) for rate in (1, 2) for number in range(3)
    ]
    for trial in record.trials:
        gain = trial.settings["train"]["rate"] + trial.params["boost.weight"]
        assert trial.valid["quality"] == pytest.approx(1 + 4 * gain)
        assert [row.split for row in trial.rows] == ["valid"]


def test_other_variants_inherit_all_of_the_winner_that_they_leave_open(tmp_path):
    space = {"boost.weight": {"values": [1, 2]}, "boost.parts": {"subset": ["a", "b"]}}
    sweep = sweep_of(
        variants={
            "off": {"boost.enabled": False},
            "full": {},
            "slow": {"train.rate": 0},
            "one-part": {"boost.parts": ["c"]},
            "no-weight": {"boost.weight": 0},
        },
        search={"variant": "full", "sampler": "grid", "space": space},
    )
    record = run_here(sweep, tmp_path)
    assert [trial.cell for trial in record.trials] == ["full"] * 6
    best = {"boost.weight": 2, "boost.parts": ["a", "b"]}
    assert {model.cell: model.params for model in record.finals} == {
        "off": {"boost.enabled": False},
        "full": best,
        "slow": best | {"train.rate": 0},
        "one-part": best | {"boost.parts": ["c"]},
        "no-weight": {"boost.weight": 0},
    }
    assert qualities(record) == {
        "off": 105,
        "full": 101 + 4 * (1 + 2 * 3),
        "slow": 101 + 4 * (2 * 3),
        "one-part": 101 + 4 * (1 + 2 * 4),
        "no-weight": 105,
    }


def test_a_cell_inherits_from_the_study_at_its_own_grid_point(tmp_path):
    # Quality is 1 + 4 × (rate + weight), so the bound allows 3 at rate 1, and 1 at rate 3.
    sweep = sweep_of(
        grid={"train": [{"rate": 1, "steps": 4}, {"rate": 3, "steps": 4}]},
        variants={"full": {}, "short": {"train.steps": 2}},
        search=grid_of(1, 3, variant="full", constraints={"quality": {"max": 17}}),
    )
    weights = {m.cell: m.params["boost.weight"] for m in run_here(sweep, tmp_path).finals}
    assert (weights["short/train.rate=1"], weights["short/train.rate=3"]) == (3, 1)


@pytest.mark.parametrize(
    ("full", "other", "problem"),
    [({}, {"rule": "greedy"}, "more than one"), ({"only": {"rule": ["free"]}}, {}, "has no")],
)
def test_a_cell_without_exactly_one_study_to_inherit_from_is_refused(
    tmp_path, full, other, problem
):
    sweep = sweep_of(
        grid={"rule": RULES},
        variants={"full": full, "other": other},
        search=grid_of(1, 2, variant="full"),
    )
    with pytest.raises(InputError, match=f"{problem} searched cell"):
        start(sweep, tmp_path)


def test_at_changes_the_trials_alone_and_cells_that_then_coincide_share_a_study(tmp_path):
    at = {"rule": {"type": "free"}, "train.steps": 1}
    record = run_here(sweep_of(grid={"rule": RULES}, search=grid_of(1, 2, at=at)), tmp_path)
    assert [trial.valid["quality"] for trial in record.trials] == [1 + 2, 1 + 3]
    assert list(qualities(record).values()) == [101 + 4 * 3, 101 + 4 * 3 + 2]
    assert record.built["training"] == 2 + 2


def test_what_a_variant_fixes_or_switches_off_is_not_searched(tmp_path):
    space = {"boost.weight": {"values": [1, 2]}, "boost.parts": {"subset": ["a", "b"]}}
    variants = {"off": {"boost.enabled": False}, "fixed": {"boost.weight": 3}}
    sweep = sweep_of(variants=variants, search={"sampler": "grid", "space": space})
    record = run_here(sweep, tmp_path)
    assert [(t.cell, t.params) for t in record.trials] == [
        ("fixed", {"boost.parts": parts}) for parts in (["a"], ["b"], ["a", "b"])
    ]
    assert "boost.weight" in record.warnings[0] and "not searched" in record.warnings[0]


def test_a_type_that_a_variant_names_in_short_is_not_searched(tmp_path):
    search = {"sampler": "grid", "space": {"rule.type": {"values": ["free", "fixed"]}}}
    record = run_here(sweep_of(variants={"v": {"rule": "greedy"}}, search=search), tmp_path)
    assert not record.trials
    assert record.finals[0].settings["rule"] == {"type": "greedy"}


def test_a_key_is_searched_only_in_the_cells_that_have_it(tmp_path):
    search = {"sampler": "grid", "space": {"rule.wait": {"low": 1, "high": 2}}}
    record = run_here(sweep_of(grid={"rule": ["free", "fixed"]}, search=search), tmp_path)
    assert [trial.cell for trial in record.trials] == ["default/rule=fixed"] * 2


def test_a_searched_type_does_not_wipe_out_a_searched_setting_beside_it(tmp_path):
    space = {"rule.wait": {"values": [7]}, "rule.type": {"values": ["fixed", "free"]}}
    sweep = sweep_of(config={"rule": "fixed"}, search={"sampler": "grid", "space": space})
    record = run_here(sweep, tmp_path)
    assert [t.settings["rule"].get("wait") for t in record.trials] == [7]
    assert "skips the part of its space" in record.warnings[0]


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_bounds_are_values_and_not_exponents(tmp_path, sampler):
    space = {"boost.weight": {"low": 0.001, "high": 0.1, "log": True}}
    search = {"trials": 12, "sampler": sampler, "space": space}
    weights = tried(run_here(sweep_of(config={"train.steps": 1}, search=search), tmp_path))
    assert len(set(weights)) == 12
    assert 0.001 <= min(weights) < 0.01 < max(weights) <= 0.1


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "grid"])
def test_both_bounds_are_included_and_a_spent_space_ends_the_study(tmp_path, sampler):
    search = {"trials": 50, "sampler": sampler, "space": {"train.steps": {"low": 1, "high": 3}}}
    record = run_here(sweep_of(search=search), tmp_path)
    assert sorted(tried(record, "train.steps")) == [1, 2, 3]
    assert (record.state, record.built["training"]) == ("done", 3 + 1)


@pytest.mark.parametrize("sampler", ["random", "grid"])
def test_allowing_the_empty_subset_adds_it_to_the_trials_that_are_stored(tmp_path, sampler):
    def search(**more):
        space = {"boost.parts": {"subset": ["a", "b"], **more}}
        own = {"trials": 9, "sampler": sampler, "space": space}
        return run_here(sweep_of(config={"boost.weight": 1}, search=own), tmp_path)

    before, after = tried(search(), "boost.parts"), search(empty=True)
    assert sorted(before) == [["a"], ["a", "b"], ["b"]]
    assert tried(after, "boost.parts") == [*before, []]
    assert (after.built["training"], after.trials[-1].valid["quality"]) == (1, 1 + 4)
    assert tried(search(), "boost.parts") == before


def test_a_subset_is_never_empty_and_repeats_use_no_budget(tmp_path):
    search = {"trials": 7, "space": {"boost.parts": {"subset": ["a", "b", "c"]}}}
    record = run_here(sweep_of(config={"boost.weight": 1}, search=search), tmp_path)
    subsets = [list(c) for n in (1, 2, 3) for c in itertools.combinations("abc", n)]
    assert sorted(tried(record, "boost.parts")) == sorted(subsets)
    assert record.built["training"] == 7 + 1


def test_values_that_give_the_same_model_are_one_trial(tmp_path):
    space = {"boost.weight": {"values": [0, 1]}, "boost.parts": {"values": [["a"], ["b"]]}}
    record = run_here(sweep_of(search={"sampler": "grid", "space": space}), tmp_path)
    assert tried(record) == [0, 1, 1]


def test_an_empty_space_searches_nothing_and_says_so(tmp_path):
    record = run_here(sweep_of(search={"trials": 3}), tmp_path)
    assert (record.trials, qualities(record)) == ([], {"default": 105})
    assert "nothing is searched" in record.warnings[0]


def test_values_that_the_recipe_refuses_together_are_skipped_with_a_warning(tmp_path):
    space = {"boost.weight": {"values": [1, 9]}, "train.rate": {"values": [1, 9]}}
    record = run_here(sweep_of(search={"sampler": "grid", "space": space}), tmp_path)
    assert [tuple(t.params.values()) for t in record.trials] == [(1, 1), (1, 9), (9, 1)]
    assert "too much at once" in record.warnings[0]


@pytest.mark.parametrize("direction", ["max", "min"])
def test_tpe_moves_towards_the_objective(tmp_path, direction):
    search = {"trials": 20, "sampler": "tpe", "objectives": {"quality": direction}, "space": WEIGHT}
    weights = tried(run_here(sweep_of(config={"train.steps": 1}, search=search), tmp_path))
    late = sorted(weights[10:])[5]
    assert late > 0.75 if direction == "max" else late < 0.35


def test_hours_end_the_asking_but_not_the_finals(tmp_path):
    sweep = sweep_of(seeds=[1, 2], search={"hours": 1e-9, "space": WEIGHT})
    record = run_here(sweep, tmp_path)
    assert (record.state, len(record.trials)) == ("done", 1)
    assert [model.state for model in record.finals] == ["done", "done"]
    assert run_here(sweep, tmp_path).built == {}


@pytest.mark.parametrize(("parallel", "running"), [(1, 1), (2, 2), (None, 4)])
def test_parallel_caps_the_running_trials(tmp_path, parallel, running):
    run_here(sweep_of("pretrained", seeds=[1001]), tmp_path)
    driver = start(sweep_of(search={"trials": 9, "parallel": parallel, "space": WEIGHT}), tmp_path)
    jobs = list(iter(lambda: driver.next_job(slots=4), None))
    assert len({job.key for job in jobs}) == len(jobs) == running


@pytest.mark.parametrize(("latency", "quality"), [(None, 9 + 4), (2, 9 + 2)])
def test_the_objective_is_averaged_over_latencies_unless_one_is_picked(tmp_path, latency, quality):
    sweep = sweep_of(search=grid_of(1, latency=latency), evaluate={"latency": [1, 2, 9]})
    record = run_here(sweep, tmp_path)
    assert record.trials[0].valid["quality"] == quality
    assert qualities(record, by=("latency",)) == {1: 110, 2: 111, 9: 118}


@pytest.mark.parametrize(
    ("rule", "goal", "refused"),
    [
        ("greedy", {}, True),
        ("greedy", {"objectives": {"quality": "max", "lag": "min"}}, True),
        ("greedy", {"constraints": {"lag": {"min": 1}}}, True),
        ("greedy", {"constraints": {"lag": {"max": 5}}}, False),
        ("greedy", {"objectives": {"lag": "min"}}, False),
        ("free", {}, False),
    ],
)
def test_a_search_that_waiting_could_win_is_refused(tmp_path, rule, goal, refused):
    path = write_sweep(tmp_path, config={"rule": rule}, search=grid_of(1, 2, **goal))
    outcome = cli("plan", path, "--home", tmp_path)
    assert outcome.status == 2 * refused
    assert ("constraints: {lag: {max: 5}}" in outcome.err) == refused


@pytest.mark.parametrize(
    ("goal", "weight"),
    [
        ({}, 3),
        ({"objectives": {"cost": "min", "quality": "max"}}, 1),
        ({"constraints": {"cost": {"max": 2}}}, 2),
        ({"objectives": {"cost": "min"}, "constraints": {"quality": {"min": 13, "max": 99}}}, 2),
        ({"objectives": {"lag": "min", "quality": "max"}}, 3),
        ({"objectives": {"lag": "min", "quality": "min"}}, 1),
        ({"objectives": {"lag": "min"}}, 2),
    ],
)
def test_the_winner_is_the_best_feasible_trial_and_ties_go_on(tmp_path, goal, weight):
    record = run_here(sweep_of(seeds=[1, 2], search=grid_of(2, 3, 1, **goal)), tmp_path)
    assert winner(record) == {"boost.weight": weight}
    assert qualities(record, by=("seed",)) == {s: 100 + s + 4 * (1 + weight) for s in (1, 2)}
    assert record.built["training"] == 3 + 2


def test_the_pareto_front_is_reported(tmp_path):
    space = {"boost.weight": {"values": [1, 2, 3]}, "boost.parts": {"values": [["a"], ["b"]]}}
    search = {
        "sampler": "grid",
        "space": space,
        "objectives": {"quality": "max", "cost": "min"},
        "constraints": {"cost": {"max": 2}},
    }
    record = run_here(sweep_of(search=search), tmp_path)
    front = [tuple(t.params.values()) for t in record.trials if t.pareto]
    assert front == [(1, ["b"]), (2, ["b"])]
    assert [trial.feasible for trial in record.trials] == [True] * 4 + [False] * 2


def test_a_cell_with_no_feasible_trial_says_so_and_the_others_go_on(tmp_path):
    sweep = sweep_of(
        variants={"off": {"boost.enabled": False}, "on": {}},
        search=grid_of(1, 2, constraints={"cost": {"max": 0.5}}),
    )
    record = run_here(sweep, tmp_path)
    assert (record.state, qualities(record)) == ("failed", {"off": 105})
    assert "no trial met the constraints on cost" in record.cells[1].message


def test_a_trial_whose_objective_is_undefined_cannot_win(tmp_path):
    record = run_here(sweep_of(search=grid_of(0, 4, objectives={"thrift": "min"})), tmp_path)
    assert [trial.state for trial in record.trials] == ["diverged", "done"]
    assert winner(record) == {"boost.weight": 4}


def test_after_more_trials_a_new_winner_replaces_the_old(tmp_path):
    sweep = sweep_of(search=grid_of(1, 2, 3, trials=2))
    assert qualities(run_here(sweep, tmp_path)) == {"default": 113}
    record = run_here(sweep, tmp_path, ["search.trials=3"])
    assert (qualities(record), record.trained) == ({"default": 117}, 1 + 1)


@given(st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[st.integers(0, 3)] * n))))
def test_the_pareto_front_agrees_with_brute_force(points):
    def beaten(p):
        return any(q != p and all(a <= b for a, b in zip(q, p, strict=True)) for q in points)

    assert pareto_front(points) == {i for i, p in enumerate(points) if not beaten(p)}
