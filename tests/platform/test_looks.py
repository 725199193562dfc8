"""Seeds as needed, from the sweep file to the verdict. SciPy's t-test gives the answers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from lab import cli, run_here, write_sweep
from lab.bench import bench_sweep
from simtune import InputError
from simtune.evidence.looks import Looks

RANGE = {"min": 3, "max": 8}
CLEAR = [2.0, 2.1, 1.9, 2.0, 2.1, 1.9, 2.0, 2.0]
LATE = [1.0, 2.6, 1.8, 1.7, 1.9, 1.8, 1.8, 1.8]  # p is 0.060 at three seeds, and 0.002 at five
NOISE = [0.9, -1.2, 0.4, -0.8, 1.1, -0.3, 0.7, -0.9, 0.2, -0.1, 0.5, -0.4]
QUIET = [0.05, -0.04, 0.02, 0.0, 0.01, -0.02, 0.03, -0.01]


def sweep(seeds=RANGE, evaluate=None, **variants):
    own = {name: v if isinstance(v, dict) else {"quality": v} for name, v in variants.items()}
    return bench_sweep(variants={"base": {}} | own, seeds=seeds, evaluate=evaluate or {})


def verdicts(home, *options):
    rows = cli("results", "bench", "--verdicts", "--json", "--home", home, *options).json()
    return {row["system"]: row for row in rows if row["primary"]}


def outcomes(home):
    return {name: (row["verdict"], row["seeds"]) for name, row in verdicts(home).items()}


def seeds_of(record):
    return {c.name: sum(final.cell == c.name for final in record.finals) for c in record.cells}


def shifted(values, by):
    return [value + each for value, each in zip(values, by, strict=False)]


def test_only_an_open_comparison_gets_more_seeds(tmp_path):
    record = run_here(sweep(clear=CLEAR, late=LATE, noise=NOISE), tmp_path)
    assert seeds_of(record) == {"base": 8, "clear": 3, "late": 5, "noise": 8}
    assert outcomes(tmp_path) == {
        "clear": ("helped", 3),
        "late": ("helped", 5),
        "noise": ("undecided", 8),
    }
    found = verdicts(tmp_path)
    assert found["clear"]["p_holm"] == approx(3 * stats.ttest_1samp(CLEAR[:3], 0).pvalue)
    assert found["late"]["p_holm"] == approx(2 * stats.ttest_1samp(LATE[:5], 0).pvalue)
    row = found["noise"]
    assert row["level"] == approx(0.02, abs=0.001)
    peer = stats.ttest_1samp(NOISE[:8], 0).confidence_interval(1 - row["level"])
    assert (row["verdict_low"], row["verdict_high"]) == approx(tuple(peer))


def test_a_list_is_one_look_at_exactly_those_seeds(tmp_path):
    run_here(sweep([1, 2, 3, 4, 5], clear=CLEAR), tmp_path)
    row = verdicts(tmp_path)["clear"]
    assert (row["verdict"], row["seeds"], row["level"]) == ("helped", 5, 0.05)


def test_an_ablation_is_tested_and_gets_seeds_only_once_its_variant_has_helped(tmp_path):
    less = {"quality": shifted(CLEAR, [-each for each in LATE]), "against": "clear"}
    worse = {"quality": shifted(NOISE, [-each for each in CLEAR]), "against": "noise"}
    record = run_here(sweep(clear=CLEAR, less=less, noise=NOISE, worse=worse), tmp_path)
    assert seeds_of(record) == {"base": 8, "clear": 5, "less": 5, "noise": 8, "worse": 3}
    found = verdicts(tmp_path)
    assert [(row["verdict"], row["seeds"], row["family"]) for row in found.values()] == [
        ("helped", 3, "headline"),
        ("hurt", 5, "ablation"),
        ("undecided", 8, "headline"),
        ("exploratory", 3, "ablation"),
    ]
    assert found["less"]["p_holm"] == approx(2 * stats.ttest_1samp(LATE[:5], 0).pvalue)
    assert "tested only once noise has helped" in found["worse"]["sentence"]


def test_what_is_no_headline_is_exploratory_and_costs_no_level(tmp_path):
    record = run_here(sweep(evaluate={"headline": "late"}, late=LATE, noise=NOISE), tmp_path)
    assert seeds_of(record) == {"base": 5, "late": 5, "noise": 3}
    found = verdicts(tmp_path)
    assert found["late"]["p_holm"] == found["late"]["p"]
    assert (found["noise"]["verdict"], found["noise"]["p_holm"]) == ("exploratory", None)


@pytest.mark.parametrize(
    ("values", "margins", "expected", "words"),
    [
        (
            QUIET,
            {"quality": 1},
            ("same", 3),
            "is the same as base in Quality, within the margin of 1",
        ),
        (QUIET, {}, ("undecided", 8), "`margins: {quality: NUMBER}`"),
        (CLEAR, {"quality": 5}, ("helped", 3), "smaller than the margin of 5"),
        (NOISE, {"quality": 1}, ("same", 8), "changes Quality by -0.01"),
    ],
)
def test_same_needs_a_stated_margin(tmp_path, values, margins, expected, words):
    run_here(sweep(evaluate={"margins": margins}, new=values), tmp_path)
    assert outcomes(tmp_path) == {"new": expected}
    assert words in cli("results", "bench", "--home", tmp_path).out


@pytest.mark.parametrize(
    ("hush", "margins", "verdict", "words"),
    [
        (0.8, {}, "helped", "and Quality by -0.80."),
        (1.001, {}, "trade-off", "but Quality by -1.001, a loss of more than the margin of 1."),
        (8, {"quality": 9}, "helped", "and Quality by -8.00."),
        (-8, {}, "hurt", "and Quality by +8.00."),
    ],
)
def test_a_gain_that_the_guard_pays_for_is_a_trade_off(tmp_path, hush, margins, verdict, words):
    evaluate = {"metrics": ["risk"], "primary": "risk", "margins": margins}
    ablation = {"against": "new", "risk": CLEAR}
    run_here(sweep(evaluate=evaluate, new={"hush": hush, "risk": QUIET}, less=ablation), tmp_path)
    row, ablated = verdicts(tmp_path).values()
    assert (row["verdict"], row["guard_difference"]) == (verdict, approx(-hush))
    assert row["sentence"].endswith(words)
    assert (ablated["verdict"] == "exploratory") == (verdict != "helped")


@pytest.mark.parametrize("fault", ["diverges", "crashes"])
@pytest.mark.parametrize(
    ("values", "verdict"), [(CLEAR, "undecided"), (QUIET, "undecided"), ([-2] * 4, "hurt")]
)
def test_survivors_earn_no_praise(tmp_path, fault, values, verdict):
    evaluate = {"margins": {"quality": 1}}
    record = run_here(sweep({"min": 4, "max": 8}, evaluate, new=[*values[:3], fault]), tmp_path)
    row = verdicts(tmp_path)["new"]
    assert (record.state, row["verdict"], row["lost_seeds"]) == ("failed", verdict, 1)
    assert "1 seed diverged or failed" in row["sentence"] and seeds_of(record)["new"] == 4


def test_a_seed_that_is_lost_after_the_deciding_look_counts_too(tmp_path):
    less = {"quality": shifted(CLEAR, NOISE), "against": "new"}
    run_here(sweep(new=[*CLEAR[:4], "diverges"], less=less), tmp_path)
    assert outcomes(tmp_path)["new"] == ("undecided", 3)
    assert outcomes(tmp_path)["less"][0] == "exploratory"


def test_same_names_a_guard_that_has_fallen(tmp_path):
    evaluate = {"primary": "risk", "margins": {"risk": 1}}
    run_here(sweep(evaluate=evaluate, new={"risk": QUIET, "quality": [-16] * 3}), tmp_path)
    said = verdicts(tmp_path)["new"]["sentence"]
    assert "the same as base in Risk" in said and "but Quality by -16.00, a loss of more" in said


def test_hurt_and_a_fallen_guard_are_no_contrast(tmp_path):
    run_here(
        sweep(evaluate={"primary": "risk"}, new={"risk": CLEAR, "quality": [-16] * 3}), tmp_path
    )
    row = verdicts(tmp_path)["new"]
    assert row["verdict"] == "hurt" and "and Quality by -16.00, a loss of more" in row["sentence"]


def test_stopped_anywhere_it_gives_no_other_verdict_and_takes_the_same_looks(tmp_path):
    less = {"quality": shifted(LATE, [-each for each in CLEAR]), "against": "late"}
    own = sweep(late=LATE, less=less, noise=NOISE) | {"config": {"steps": 1}}
    whole = run_here(own, tmp_path / "whole")
    expected, seen = verdicts(tmp_path / "whole"), set()
    while (record := run_here(own, tmp_path, stop_after=4)).state == "interrupted":
        for name, row in verdicts(tmp_path).items():
            seen.add(row["verdict"])
            assert (
                row["verdict"] in ("unfinished", "exploratory")
                or row == expected[name]
                or (name == "less" and row["difference"] is None)
            )
    assert {"unfinished", "helped"} <= seen and verdicts(tmp_path) == expected
    assert [(m.cell, m.seed, m.id) for m in record.finals] == [
        (m.cell, m.seed, m.id) for m in whole.finals
    ]
    assert run_here(own, tmp_path).built == {}


def test_a_search_with_a_crashed_trial_gives_no_verdict_on_anything(tmp_path):
    own = sweep(clear={"quality": CLEAR, "x": 0}, tuned={"quality": [0] * 1000 + ["crashes"]})
    search = {"variant": "tuned", "sampler": "grid", "space": {"x": {"values": [1, 2]}}}
    own["variants"]["base"] = {"x": 0}
    assert run_here(own | {"search": search}, tmp_path).state == "failed"
    assert {row["verdict"] for row in verdicts(tmp_path).values()} == {"unfinished"}


def test_raising_max_adds_a_look_and_lowers_the_level_of_all(tmp_path):
    levels = []
    for most, looks in ((6, [3, 6]), (9, [3, 6, 9]), (9, [3, 6, 9]), (12, [3, 6, 9, 12])):
        record = run_here(sweep({"min": 3, "max": most}, new=NOISE), tmp_path)
        assert record.question.looks == looks
        levels.append(verdicts(tmp_path)["new"]["level"])
    assert levels == approx([0.028, 0.02, 0.02, 0.015], abs=0.001)


def test_a_longer_list_counts_the_earlier_look_but_not_one_at_other_models(tmp_path):
    def level(seeds, values, *overrides):
        run_here(sweep(seeds, new=values), tmp_path, overrides)
        return verdicts(tmp_path, "--latest")["new"]["level"]

    assert level([1], NOISE) == level([1, 2, 3], NOISE) == 0.05
    assert level([1, 2, 3], NOISE, "seeds=[1, 2, 3, 4]") == approx(0.028, abs=0.001)
    assert level([1, 2, 3], NOISE) == 0.05
    assert level([1, 2, 3, 4, 5], NOISE) == approx(0.028, abs=0.001)
    assert level([1, 2, 3, 4], LATE) == 0.05


def test_the_advice_is_a_line_that_decides_it(tmp_path):
    values = [0.2, 1.8, 1.0] * 5
    run_here(sweep([1, 2, 3], new=values), tmp_path)
    advice = verdicts(tmp_path)["new"]["advice"]
    assert "most of the noise comes from the seeds" in advice
    line = advice.split("`")[1]
    run_here(sweep([1, 2, 3], new=values), tmp_path, [line.replace(": ", "=", 1)])
    assert verdicts(tmp_path, "--latest")["new"]["verdict"] == "helped"


def test_a_range_of_fresh_seeds_is_kept_by_the_advice(tmp_path):
    values = [9] * 10 + [0.2, 1.8, 1.0] * 5
    record = run_here(sweep({"min": 3, "max": 3, "first": 11}, new=values), tmp_path)
    assert {final.seed for final in record.finals} == {11, 12, 13}
    row = verdicts(tmp_path)["new"]
    assert row["difference"] == approx(1)
    assert row["advice"].split("`")[1].endswith(", first: 11}")


def test_plan_gives_the_least_and_the_most_work(tmp_path):
    less, aside = {"quality": NOISE, "against": "late"}, {"quality": QUIET}
    own = sweep(evaluate={"headline": ["late"]}, late=LATE, less=less, aside=aside)
    path = write_sweep(tmp_path, **own)
    out = cli("plan", path, "--home", tmp_path).out
    assert "To run: 12 to 27 trainings, 24 to 54 evaluations" in out
    assert "less   0 of 3 to 8 seeds done" in out and "aside  0 of 3 seeds done" in out
    run_here(path, tmp_path)
    assert "To run: 0 trainings, 0 evaluations\n" in cli("plan", path, "--home", tmp_path).out


def test_one_system_is_one_row_and_one_test(tmp_path):
    grid = {"unused": [1, 2, 3], "x": [1, 2]}
    variants = {"base": {"x": 0}, "new": {"quality": LATE}}
    run_here(bench_sweep(variants=variants, grid=grid, seeds=[1, 2, 3]), tmp_path)
    found = verdicts(tmp_path)
    assert [(name, row["against"]) for name, row in found.items()] == [
        ("new/x=1", "base"),
        ("new/x=2", "base"),
    ]
    assert found["new/x=2"]["p_holm"] == approx(2 * found["new/x=2"]["p"])
    table = cli("results", "bench", "--format", "markdown", "--home", tmp_path).out
    assert (table.count("| base"), table.count("| new")) == (1, 2)


def test_latency_counts_whether_or_not_it_is_listed(tmp_path):
    run_here(sweep([1, 2], {"metrics": ["quality"]}, slow={"x": 3, "waits": True}), tmp_path)
    assert (
        "share no latency (the nearest are Lag 1.00 and 4.00)"
        in verdicts(tmp_path)["slow"]["sentence"]
    )


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"seeds": {"min": 8, "max": 3}}, "seeds = .*reversed"),
        ({"seeds": {"min": 1, "max": 3}}, "seeds.min = 1: .*begin at 3"),
        ({"seeds": {"min": 3}}, "seeds.max: missing"),
        ({"seeds": {"min": 3, "mxa": 8}}, "did you mean max"),
        ({"seeds": 3}, r"such as \[1, 2, 3\], or a range"),
        ({"evaluate": {"headline": ["nwe"]}}, "headline.*did you mean new"),
        ({"evaluate": {"headline": ["base"]}}, "this is the baseline"),
        ({"evaluate": {"margins": {"qualty": 1}}}, "did you mean quality"),
        ({"evaluate": {"margins": {"quality": 0}}}, "margins.quality = 0: it must be greater"),
        ({"budget": {"hours": 0}}, "budget.hours = 0"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(tmp_path, sections, problem):
    with pytest.raises(InputError, match=problem):
        run_here(sweep(new=CLEAR) | sections, tmp_path)


@given(st.integers(2, 30), st.integers(0, 100), st.integers(0, 9))
def test_the_looks_that_are_taken_do_not_move_those_to_come(fewest, more, taken):
    looks = Looks.plan(fewest, fewest + more)
    assert (looks.seeds[0], looks.seeds[-1]) == (fewest, fewest + more)
    assert Looks.plan(fewest, fewest + more, looks.seeds[:taken]) == looks
