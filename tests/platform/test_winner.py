"""What keeps a search honest: bounds from a baseline, guards, margins and a seed of its own."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab import cli, qualities, run_here, start, sweep_of, write_sweep
from lab.bench import bench_sweep
from simtune import InputError
from simtune.search.points import grid_points
from simtune.search.selection import choose
from simtune.sweep.space import Values

HUSH = {"sampler": "grid", "space": {"hush": {"values": [0.4, 0.9, 1.6, 8]}}}
TWO = {"base": {"hush": 0}, "quiet": {}}


def won(record):
    return [trial.params for trial in record.trials if trial.winner]


def plan(folder, sweep):
    return cli("plan", write_sweep(folder, **sweep), "--home", folder)


@pytest.mark.parametrize(
    ("more", "margins", "hush"),
    [
        ({}, {}, 0.9),
        ({}, {"quality": 2}, 1.6),
        ({"constraints": {"quality": {"within": 0.5}}}, {}, 0.4),
        ({"constraints": {"quality": {"within": 1.6}}}, {}, 1.6),
        ({"constraints": {"quality": {"within": 5, "min": 29.5}}}, {}, 0.4),
        ({"constraints": {"quality": {"min": 0}}}, {}, 8),
        ({"constraints": {"quality": {"max": 99}}}, {}, 0.9),
    ],
)
def test_saying_less_wins_only_as_far_as_the_guard_allows(tmp_path, more, margins, hush):
    search = HUSH | {"objectives": {"risk": "min"}} | more
    sweep = bench_sweep(variants=TWO, search=search, evaluate={"margins": margins})
    assert won(run_here(sweep, tmp_path)) == [{"hush": hush}]


def test_plan_names_the_bound_that_it_adds_and_counts_the_baseline(tmp_path):
    out = plan(
        tmp_path, bench_sweep(variants=TWO, search=HUSH | {"objectives": {"risk": "min"}})
    ).out
    assert (
        "with Quality at most 1 worse than that of base (added for Risk: silence has none)" in out
    )
    assert f"To run: {4 + 1 + 2} trainings" in out


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({}, "has no variant"),
        ({"variants": {"base": {}, "other": {"x": 1}}}, "base has no variant"),
        (
            {"variants": {"base": {"hush": 0}, "one": {"x": 0}}, "grid": {"x": [1, 2]}},
            "more than one",
        ),
    ],
)
def test_without_one_baseline_the_sweep_must_state_the_bound(tmp_path, sections, problem):
    outcome = plan(tmp_path, bench_sweep(search=HUSH | {"objectives": {"risk": "min"}}, **sections))
    assert outcome.status == 2 and problem in outcome.err
    assert "constraints: {quality: {min: NUMBER}}" in outcome.err


def test_the_baseline_is_trained_as_a_trial_is_and_stands_in_the_table_alone(tmp_path):
    """Under `at` the baseline's quality is 1 + 2 × 3 = 7, and a trial's is 3 + 2 × weight."""
    search = {
        "sampler": "grid",
        "at": {"train.steps": 2},
        "objectives": {"cost": "min"},
        "constraints": {"quality": {"within": 1}},
        "space": {"boost.weight": {"values": [1, 1.5, 2]}},
    }
    variants = {"base": {"boost.enabled": False, "train.rate": 3}, "tuned": {}}
    record = run_here(sweep_of(variants=variants, search=search), tmp_path)
    assert won(record) == [{"boost.weight": 1.5}]
    baseline = record.bounds[0].baseline
    assert (baseline.seed, [row.split for row in baseline.rows]) == (
        record.trials[0].seed,
        ["valid"],
    )
    text = cli("results", "lab", "--trials", "--home", tmp_path).out
    [line] = [line.split() for line in text.splitlines() if line.startswith("base ")]
    assert line[-4:] == ["baseline", "–", "7.00", "0.0"]
    assert "Trials of tuned need Quality at least 6.00." in text
    assert len(cli("results", "lab", "--trials", "--json", "--home", tmp_path).json()) == 3
    assert cli("gc", "--unused", "--yes", "--home", tmp_path, "--json").json()["models"] == []
    assert run_here(sweep_of(variants=variants, search=search), tmp_path).built == {}


def test_a_baseline_that_is_searched_too_counts_with_its_winner(tmp_path):
    variants = {"base": {"x": 0, "hush": 0}, "tuned": {"hush": 0}, "quiet": {"against": "tuned"}}
    space = {"x": {"values": [0, 3]}, "hush": {"values": [0.5, 2.5]}}
    search = {"sampler": "grid", "space": space, "objectives": {"risk": "min", "quality": "max"}}
    record = run_here(bench_sweep(variants=variants, search=search), tmp_path)
    assert [bound.baseline.valid["quality"] for bound in record.bounds] == [30, 33]
    assert won(record) == [{"x": 3}, {"x": 3, "hush": 0.5}]


def test_a_baseline_that_diverges_bounds_nothing_and_is_named(tmp_path):
    variants = {"base": {"hush": 0, "diverges_above": -1}, "quiet": {}}
    search = HUSH | {"objectives": {"risk": "min"}}
    record = run_here(bench_sweep(variants=variants, search=search), tmp_path)
    assert won(record) == [] and "the baseline has no quality" in record.cells[1].message


@given(
    st.lists(st.tuples(*[st.integers(0, 6)] * 2), min_size=1, max_size=8),
    st.sampled_from([0, 1, 2]),
)
def test_a_second_objective_chooses_among_those_within_the_margin(points, margin):
    near = [p for p in points if p[0] >= max(points)[0] - margin]
    least = min(second for _, second in near)
    best = max(p for p in near if p[1] == least)
    trials = [{"a": a, "b": b} for a, b in points]
    assert choose(trials, {"a": "max", "b": "min"}, {"a": margin, "b": 9}) == points.index(best)


def test_no_final_has_the_searchs_seed_and_a_stored_search_keeps_its_own(tmp_path):
    sweep = bench_sweep(variants=TWO, search=HUSH, seeds=[1, 1001, 2])
    assert {trial.seed for trial in run_here(sweep, tmp_path).trials} == {1002}
    record = run_here(sweep | {"seeds": [5, 1002, 6]}, tmp_path)
    assert ({trial.seed for trial in record.trials}, record.trained) == ({1002}, 3 * 2 - 1)
    rows = cli("results", "bench", "--verdicts", "--json", "--home", tmp_path).json()
    assert {row["seeds"] for row in rows} == {2}
    edited = run_here(sweep | {"seeds": [5, 1002, 6], "config": {"x": 1}}, tmp_path)
    assert {trial.seed for trial in edited.trials} == {1001}
    stated = run_here(sweep | {"search": HUSH | {"seed": 7}}, tmp_path)
    assert {trial.seed for trial in stated.trials} == {7}


def test_the_searchs_only_seed_gives_no_verdict(tmp_path):
    run_here(bench_sweep(variants=TWO, search=HUSH), tmp_path)
    run_here(bench_sweep(variants=TWO, search=HUSH, seeds=[1001]), tmp_path)
    assert "chose its winner on their only seed" in cli("results", "bench", "--home", tmp_path).out


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random"])
@pytest.mark.parametrize("stop_after", [0, 8, None])
def test_named_points_are_tried_first_and_once(tmp_path, sampler, stop_after):
    space = {"boost.weight": {"low": 0.1, "high": 1}, "boost.parts": {"subset": ["a", "b"]}}
    points = [{"boost": {"weight": 0.25, "parts": ["b", "a"]}}, {"boost.weight": 0.75}]
    sweep = sweep_of(search={"trials": 4, "sampler": sampler, "space": space, "start": points})
    run_here(sweep, tmp_path, stop_after=stop_after)
    first, second, *rest = (trial.params for trial in run_here(sweep, tmp_path).trials)
    assert first == {"boost.weight": 0.25, "boost.parts": ["a", "b"]}
    assert second["boost.weight"] == 0.75 and len(rest) == 2
    assert not {0.25, 0.75} & {params["boost.weight"] for params in rest}


@pytest.mark.parametrize(
    ("point", "problem"),
    [
        ({"boost.wieght": 1}, "not in search.space; did you mean boost.weight"),
        ({"boost.weight": 2}, "does not hold this value"),
        ({"train.steps": 1.5}, "does not hold this value"),
    ],
)
def test_a_named_point_outside_the_space_is_refused(tmp_path, point, problem):
    space = {"boost.weight": {"low": 0.1, "high": 1}, "train.steps": {"low": 1, "high": 3}}
    with pytest.raises(InputError, match=f"search.start.*{problem}"):
        start(sweep_of(search={"trials": 4, "space": space, "start": [point]}), tmp_path)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_a_grid_that_may_be_cut_short_moves_every_key_and_still_has_every_point(sizes):
    space = [Values(str(key), None, tuple(range(size))) for key, size in enumerate(sizes)]
    points = [tuple(point.values()) for point in grid_points(space, reach=None)]
    assert sorted(points) == list(itertools.product(*map(range, sizes)))
    assert [len(set(values)) for values in zip(*points[: max(sizes)], strict=True)] == sizes


def test_a_grid_with_few_trials_varies_its_first_key(tmp_path):
    space = {"train.rate": {"values": [0, 1, 2]}, "boost.weight": {"values": [1, 2, 3, 4]}}
    record = run_here(sweep_of(search={"sampler": "grid", "trials": 3, "space": space}), tmp_path)
    assert qualities(record) == {"default": 101 + 4 * (2 + 3)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{<<: *a, boost.weight: 2}", {"boost.weight": 2, "boost.parts": ["b"]}),
        ("{<<: *b, boost: {weight: 2}}", {"boost.weight": 2}),
        ("{<<: [*b, *a]}", {"boost.weight": 3, "boost.parts": ["c"]}),
        ("{<<: [*a, *b]}", {"boost.weight": 1, "boost.parts": ["b"]}),
    ],
)
def test_a_key_beats_a_merged_one_however_either_is_spelt(tmp_path, text, expected):
    variants = "a: &a {boost: {weight: 1, parts: [b]}}, b: &b {boost.weight: 3, boost.parts: [c]}"
    path = tmp_path / "lab.yaml"
    path.write_text(f"{json.dumps(sweep_of())[:-1]}, variants: {{{variants}, c: {text}}}}}")
    assert start(path, tmp_path).scheduler.sweep.cells[2].params == expected


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_the_sampler_learns_where_trainings_diverge(tmp_path, sampler):
    """Quality rises with x up to 2, and the third of the range beyond that diverges."""
    search = {"trials": 24, "sampler": sampler, "space": {"x": {"low": 0, "high": 3}}}
    late = []
    for seed in range(3 if sampler == "tpe" else 1):
        own = bench_sweep(f"s{seed}", config={"diverges_above": 2, "steps": 1})
        record = run_here(own | {"search": search | {"seed": seed + 2}}, tmp_path)
        late += [trial.state for trial in record.trials[10:]]
        assert 1.8 < won(record)[0]["x"] <= 2
    assert late.count("diverged") < len(late) / 3
