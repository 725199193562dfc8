"""From stored results to verdicts."""

import re

import pytest
import sacrebleu
from pytest import approx
from sacrebleu.significance import PairedTest
from scipy import stats

from lab import cli, run_here, sweep_of
from simtune import InputError
from simtune.comparing.curves import curves_of
from simtune.comparing.sentences import Sentences
from simtune.evidence.inference import Estimate
from simtune.stored import read_sweep
from simtune_dashboards.terminal import print_summary


def verdicts(name, home, **wanted):
    rows = cli("results", name, "--verdicts", "--json", "--home", home).json()
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def test_with_one_seed_intervals_agree_with_sacrebleus_bootstrap(scored):
    curves = curves_of([read_sweep("made-up", scored.home)])
    systems = [(name, scored.outputs[name, 1]) for name in ("baseline", "better")]
    _, found = PairedTest(systems, {"bleu": sacrebleu.BLEU()}, [scored.references], "bs", 2000)()
    for curve, peer in zip(curves, found["BLEU"], strict=False):
        ours = Estimate.of(Sentences(scored.home).sample(curve, "bleu").draws[..., 0])
        assert (ours.value, ours.half_width()) == (approx(peer.score), approx(peer.ci, rel=0.08))


def test_one_seed_gives_no_verdict_on_the_method_and_identical_outputs_none_at_all(scored):
    better, same = verdicts("made-up", scored.home, primary=True)
    assert (better["system"], better["verdict"], better["metric"]) == ("better", "ahead", "bleu")
    # The other variant is the baseline under another name, so it takes no share of the level.
    assert better["p_holm"] == better["p"] and better["low"] > 10
    assert (same["system"], same["verdict"]) == (scored.odd, "undecided")
    for row in verdicts("made-up", scored.home, system=scored.odd):
        assert (row["difference"], row["low"], row["high"], row["p"]) == (0, 0, 0, 1)
    [single] = verdicts("made-up", scored.home, system="better", metric="bleu", setting="latency 3")
    peers = [
        sacrebleu.corpus_bleu(scored.outputs[n, 3], [scored.references])
        for n in ("better", "baseline")
    ]
    assert (single["difference"], single["verdict"]) == (
        approx(peers[0].score - peers[1].score),
        "exploratory",
    )
    text = cli("results", "made-up", "--home", scored.home).out
    assert "better is ahead of baseline on these sentences, but one seed may be luck" in text
    assert "For a verdict on the method, add seeds" in text


def test_the_summary_leads_with_the_verdict_and_keeps_the_fine_print_for_those_who_ask(scored):
    brief, whole = (
        cli("results", "made-up", "--home", scored.home, *o).out for o in ([], ["--seeds"])
    )
    assert brief.split("\n\n")[1].startswith("better is ahead of baseline")
    assert "AL: average lagging. HR: hallucination rate." in brief
    for line in ("tok:13a", "Pareto", "unmeasured; add seeds"):
        assert line in whole and line not in brief
    assert "Output words new to the aligner %" in brief  # unicorns are new to it


def test_the_summary_leaves_out_a_footnote_that_is_always_zero(scored, capsys):
    record = read_sweep("made-up", scored.home)
    for row in (row for model in record.finals for row in model.rows):
        row.metrics["unknown_words"] = 0
    for by_seed in (False, True):
        print_summary(record, scored.home, by_seed=by_seed)
        assert ("new to the aligner %: 0.00" in capsys.readouterr().out) == by_seed


def test_seeds_that_share_one_result_count_as_one(scored):
    run_here(scored.sweep | {"name": "thrice", "seeds": [1, 2, 3]}, scored.home)
    assert verdicts("thrice", scored.home, primary=True)[0]["verdict"] == "ahead"


def test_a_users_own_seeds_widen_the_interval_as_students_test_does(scored):
    files = {name: variant["outputs"][0] for name, variant in scored.sweep["variants"].items()}
    lucky = [
        files[name] | {"seed": n} for n, name in enumerate(["better", "better", "baseline"], 1)
    ]
    variants = {"baseline": {"outputs": files["baseline"]}, "lucky": {"outputs": lucky}}
    run_here(
        scored.sweep | {"name": "seeds", "seeds": [1, 2, 3], "variants": variants}, scored.home
    )
    [row] = verdicts("seeds", scored.home, primary=True)
    assert (row["verdict"], row["seeds"]) == ("undecided", 3)
    assert row["p"] == approx(stats.ttest_1samp([1, 1, 0], 0).pvalue, abs=0.005)


def test_results_judged_differently_are_not_compared(scored):
    other = {
        "source": scored.sweep["config"]["data"]["test"]["source"],
        "target": scored.sweep["variants"]["better"]["outputs"][0]["hypothesis"],
    }
    variants = dict(scored.sweep["variants"])
    variants["better"] = variants["better"] | {"data.test": other}
    run_here(scored.sweep | {"name": "mixed", "variants": variants}, scored.home)
    [row] = verdicts("mixed", scored.home, system="better", primary=True)
    assert (row["verdict"], row["difference"]) == ("not comparable", None)


def lab_verdicts(home, **sections):
    run_here(sweep_of(seeds=[1, 2], **sections), home)
    return verdicts("lab", home, primary=True), cli("results", "lab", "--home", home).out


def test_verdicts_follow_against_and_say_what_helped_and_hurt(tmp_path):
    # In this recipe a seed adds the same to every variant, so paired differences have no noise.
    variants = {
        "base": {"boost.enabled": False},
        "boosted": {"boost.weight": 2},
        "halved": {"boost.weight": 1, "against": "boosted"},
        "again": {"boost.weight": 0},
    }
    rows, text = lab_verdicts(
        tmp_path, variants=variants, evaluate={"metrics": ["quality", "lag"], "latency": [1, 3]}
    )
    assert [(r["against"], r["difference"], r["verdict"]) for r in rows] == [
        ("base", approx(8), "helped"),
        ("boosted", approx(-4), "hurt"),
        ("base", 0, "undecided"),
    ]
    assert (
        "boosted helped, against base: boosted changes Quality by +8.00 (95% interval +8.00 to "
        "+8.00; 2 seeds; at Lag 1.00 to 3.00)."
    ) in text
    assert "again has the very same models and outputs as base" in text


@pytest.mark.parametrize(("wait", "verdict"), [(2, "undecided"), (5, "not comparable")])
def test_quality_bought_by_waiting_is_no_gain(tmp_path, wait, verdict):
    """Here quality rises one for one with the lag."""
    rule = {"rule": [{"type": "fixed", "wait": n} for n in (1, 3)]}
    variants = {"base": {}, "slow": {"rule.wait": wait}}
    [row], text = lab_verdicts(
        tmp_path, grid=rule, variants=variants, evaluate={"metrics": ["quality", "lag"]}
    )
    assert row["verdict"] == verdict
    assert bool(re.search(r"share no latency \(the nearest are Lag 3.00 and 5.00\)", text)) == (
        wait == 5
    )


def test_each_place_on_the_grid_meets_its_own_baseline(tmp_path):
    variants = {"base": {"boost.enabled": False}, "on": {}, "everywhere": {"train.rate": 9}}
    rows, _ = lab_verdicts(
        tmp_path, grid={"train.rate": [1, 2]}, variants=variants, evaluate={"metrics": ["quality"]}
    )
    assert [(row["system"], row["against"]) for row in rows] == [
        ("on/train.rate=1", "base/train.rate=1"),
        ("on/train.rate=2", "base/train.rate=2"),
        ("everywhere", "base/train.rate=1"),
        ("everywhere", "base/train.rate=2"),
    ]


def test_a_grid_over_lists_never_pairs_different_places_and_a_lost_baseline_is_named(tmp_path):
    broken = {"boost.enabled": False, "only": {"boost.parts": [["a", "b"]]}}
    variants, grid = (
        {"base": broken, "on": {"boost.weight": 1}},
        {"boost.parts": [["a", "b"], ["a", "c"]]},
    )
    rows, text = lab_verdicts(
        tmp_path, grid=grid, variants=variants, evaluate={"metrics": ["quality"]}
    )
    assert [row["verdict"] for row in rows] == ["helped", "not comparable"]
    assert "the latter has no result at this place on the grid" in text


def test_one_seed_without_sentence_scores_has_no_interval(tmp_path):
    run_here(sweep_of(variants={"base": {}, "on": {"boost.weight": 1}}), tmp_path)
    [row] = verdicts("lab", tmp_path, primary=True)
    assert (row["verdict"], row["p"]) == ("not comparable", None)


def test_one_seed_that_shares_no_latency_is_not_hidden_by_the_others(scored):
    low, high = scored.sweep["variants"]["baseline"]["outputs"]
    own = [(low, 1), (low, 2), (high, 3)]
    variants = {
        "baseline": {"outputs": low},
        "swinging": {"outputs": [files | {"latency": 1, "seed": seed} for files, seed in own]},
    }
    run_here(
        scored.sweep | {"name": "swing", "seeds": [1, 2, 3], "variants": variants}, scored.home
    )
    [row] = verdicts("swing", scored.home, primary=True)
    assert "share no latency in some seed (the nearest are AL 1.0" in row["obstacle"]


def test_points_of_a_curve_at_one_test_time_latency_have_names_of_their_own(tmp_path):
    grid = {"rule": [{"type": "fixed", "wait": wait} for wait in (1, 3)]}
    run_here(sweep_of(grid=grid), tmp_path)
    record = read_sweep("lab", tmp_path)
    for row in (row for model in record.finals for row in model.rows):
        row.latency = 2
    [curve] = curves_of([record])
    assert [p.setting for p in curve.points] == ["rule.wait=1, latency 2", "rule.wait=3, latency 2"]


def test_another_systems_test_sentences_are_looked_for_in_the_training_data(scored):
    data = scored.sweep["config"]["data"]
    config = {"data": data | {"train": data["test"]}}
    run_here(scored.sweep | {"name": "seen", "config": config}, scored.home)
    text = " ".join(cli("results", "seen", "--home", scored.home).out.split())
    assert "120 of the 120 sources of test also occur in the training data" in text


def test_a_sweep_can_name_the_metric_that_verdicts_are_given_on(scored):
    evaluate = {"metrics": ["bleu", "al"], "primary": "hr"}
    run_here(scored.sweep | {"name": "by-hr", "evaluate": evaluate}, scored.home)
    better, _ = verdicts("by-hr", scored.home, primary=True)
    assert (better["metric"], better["verdict"]) == ("hr", "ahead") and better["difference"] < 0


@pytest.mark.parametrize(
    ("name", "message"), [("qualty", "not a metric.*quality"), ("sentences", "neither more nor")]
)
def test_a_primary_metric_that_can_give_no_verdict_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=f"evaluate.primary.*{message}"):
        run_here(sweep_of(evaluate={"primary": name}), tmp_path)
