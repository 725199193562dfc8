"""Merging and curves: which cells a sweep has, what each is called, and what it trains."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import qualities, run_here, sweep_of
from simtune import InputError
from simtune.stored import result_rows
from simtune.sweep.load import Sweep
from simtune.sweep.tree import Node, Place, merge

RULES = [{"type": "free"}, {"type": "fixed", "wait": 2}, {"type": "fixed", "wait": 5}]


def cells(**sections):
    return {cell.name: cell.config.plain() for cell in Sweep(sweep_of(**sections)).cells}


def test_only_trainable_and_config_are_needed(tmp_path):
    record = run_here({"trainable": "lab.recipe:Lab", "config": {}}, tmp_path)
    assert qualities(record, by=("cell", "seed", "latency")) == {("default", 1, 0): 105}


def test_the_grid_overrides_config_and_the_variant_overrides_both(tmp_path):
    sweep = sweep_of(
        config={"train": {"steps": 2, "rate": 9}, "boost.weight": 9},
        grid={"train": [{"rate": 2, "steps": 3}, {"rate": 3}]},
        variants={"one": {"boost.weight": 0}, "two": {"boost.weight": 1, "train.steps": 10}},
    )
    assert qualities(run_here(sweep, tmp_path)) == {
        "one/train.rate=2,train.steps=3": 101 + 3 * 2,
        "one/train.rate=3": 101 + 2 * 3,
        "two/train.rate=2": 101 + 10 * (2 + 1),
        "two/train.rate=3": 101 + 10 * (3 + 1),
    }


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"rule.label": "x"}, {"type": "fixed", "wait": 3, "label": "x"}),
        ({"rule": {"type": "fixed"}}, {"type": "fixed", "wait": 3}),
        ({"rule": "fixed"}, {"type": "fixed", "wait": 3}),
        ({"rule": {}}, {"type": "fixed", "wait": 3}),
        ({"rule": {"type": "free"}}, {"type": "free"}),
        ({"rule.type": "free"}, {"type": "free"}),
        ({"rule": "free"}, "free"),
    ],
)
def test_mappings_merge_but_a_changed_type_replaces(change, rule):
    found = cells(config={"rule": {"type": "fixed", "wait": 3}}, variants={"v": change})
    assert found == {"v": {"rule": rule}}


def test_a_list_is_replaced_whole():
    found = cells(config={"boost.parts": ["a", "b"]}, variants={"v": {"boost.parts": ["c"]}})
    assert found == {"v": {"boost": {"parts": ["c"]}}}


def test_a_type_axis_keeps_its_sibling_axes_in_either_order():
    grid = {"rule.wait": [2, 5], "rule.type": ["fixed"]}
    found = cells(config={"rule": "free"}, grid=grid)
    assert [c["rule"] for c in found.values()] == RULES[1:]


@pytest.mark.parametrize(
    ("grid", "variant", "expected"),
    [
        ({"rule": RULES}, {"rule": "greedy"}, {"v": "greedy"}),
        ({"rule": RULES}, {"rule.type": "fixed"}, {"v": {"type": "fixed"}}),
        (
            {"rule.type": ["fixed"], "rule.wait": [2, 5]},
            {"rule.type": "greedy"},
            {"v": {"type": "greedy"}},
        ),
        (
            {"rule.type": ["fixed"], "rule.wait": [2, 5]},
            {"rule": "fixed"},
            {"v/rule.wait=2": RULES[1], "v/rule.wait=5": RULES[2]},
        ),
        (
            {"rule.type": ["fixed"], "rule.wait": [2, 5]},
            {"rule.wait": 2},
            {"v/rule=fixed": RULES[1]},
        ),
    ],
)
def test_a_variant_that_sets_an_axis_collapses_it(grid, variant, expected):
    found = cells(grid=grid, variants={"v": variant})
    assert {name: config["rule"] for name, config in found.items()} == expected


def test_other_axes_survive_a_collapse():
    found = cells(grid={"rule": RULES, "train.rate": [1, 2]}, variants={"v": {"rule": "greedy"}})
    assert list(found) == ["v/train.rate=1", "v/train.rate=2"]


def test_a_cell_is_never_named_after_a_value_that_its_variant_has_overridden(tmp_path):
    sweep = sweep_of(grid={"rule": RULES[1:]}, variants={"v": {"rule.wait": 9}})
    record = run_here(sweep, tmp_path)
    assert qualities(record) == {"v/rule=fixed": 105 + 9}
    assert record.finals[0].params == {"rule.type": "fixed", "rule.wait": 9}


@pytest.mark.parametrize(
    ("only", "waits"),
    [
        ({"rule.type": ["fixed"]}, [2, 5]),
        ({"rule": ["free"]}, [None]),
        ({"rule": {"wait": 5}}, [5]),
        ({"rule": [{"type": "free"}, {"type": "fixed", "wait": 2}]}, [None, 2]),
        ({"rule.type": "fixed", "rule.wait": [2]}, [2]),
        ({"train.steps": [4]}, [None, 2, 5]),
    ],
)
def test_only_keeps_a_variant_to_some_points(only, waits):
    found = cells(grid={"rule": RULES}, variants={"v": {"only": only}})
    assert [config["rule"].get("wait") for config in found.values()] == waits


def test_a_slip_in_one_of_several_only_values_is_refused():
    with pytest.raises(InputError, match=r'only.rule.type = "fxed": no point of the grid has'):
        cells(grid={"rule": RULES}, variants={"v": {"only": {"rule.type": ["free", "fxed"]}}})


def test_two_spellings_of_one_value_do_not_pass_for_two_seeds():
    with pytest.raises(InputError, match="two cells would be named default/rule=free"):
        cells(grid={"rule": ["free", {"type": "free"}]})


def test_against_is_the_first_variant_unless_given(tmp_path):
    variants = {"base": {}, "more": {"train.rate": 2}, "most": {"train.rate": 3, "against": "more"}}
    rows = result_rows(run_here(sweep_of(variants=variants), tmp_path))
    against = {row["variant"]: row["against"] for row in rows}
    assert against == {"base": None, "more": "base", "most": "more"}


def test_rows_that_differ_in_latency_and_searched_values_form_one_curve(tmp_path):
    sweep = sweep_of(
        grid={"rule": RULES},
        variants={"base": {"boost.enabled": False}, "tuned": {}},
        search={"trials": 2, "space": {"boost.weight": {"low": 0, "high": 1}}},
        evaluate={"latency": [1, 3]},
    )
    curves = {}
    for row in result_rows(run_here(sweep, tmp_path)):
        if row["split"] == "test":
            wait = row["params"].get("rule.wait", row["latency"])
            curves.setdefault(row["curve"], []).append(wait)
    assert curves == {
        "base/rule=free": [1, 3],
        "base/rule=fixed": [2, 5],
        "tuned/rule=free": [1, 3],
        "tuned/rule=fixed": [2, 5],
    }


def test_another_axis_makes_another_curve(tmp_path):
    record = run_here(sweep_of(grid={"rule": RULES[1:], "train.rate": [1, 2]}), tmp_path)
    assert {cell.curve for cell in record.cells} == {
        "default/rule=fixed,train.rate=1",
        "default/rule=fixed,train.rate=2",
    }


def test_several_test_sets_get_a_mean_row(tmp_path):
    record = run_here(sweep_of(config={"tests": {"news": 10, "talks": 30}}), tmp_path)
    found = {row["split"]: row["quality"] for row in result_rows(record)}
    assert found == {"valid": 5, "news": 15, "talks": 35, "test": 25}


def test_a_latency_given_twice_counts_once(tmp_path):
    record = run_here(sweep_of(evaluate={"latency": [0, 0, 6]}), tmp_path)
    assert qualities(record, by=("latency",)) == {0: 105, 6: 111}
    assert record.finals[0].valid["quality"] == 8


trees = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(
        st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=2),
        lambda inner: st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
        max_leaves=6,
    ),
)


def paths(tree, above=()):
    if not isinstance(tree, dict):
        return {above: tree}
    return {p: v for key, item in tree.items() for p, v in paths(item, (*above, key)).items()}


@given(trees, trees)
def test_a_merge_has_all_new_values_and_the_old_ones_that_they_do_not_touch(base, over):
    merged = merge(Node.of(base, Place("base")), Node.of(over, Place("over"))).plain()
    new = paths(over)
    untouched = {
        path: value
        for path, value in paths(base).items()
        if not any(path[: len(other)] == other[: len(path)] for other in new)
    }
    assert paths(merged) == untouched | new
