"""YAAL, ATD and the check for gamed latency, by hand and against OmniSTEval and SimulEval."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from omnisteval import Instance, YAALScorer
from omnisteval.scoring import ShortformDegeneracyScorer
from pytest import approx

from simtune._shared import corpus_scores
from simtune.metric import usual_lag
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.alignment import train_aligner
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.gaming import early_shares, gaming_notes
from simtune_trainables.metrics.sentences import result_statistics, sentence_scores
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.training.validation import yardstick

CASES = (Path(__file__).parents[1] / "data" / "latency_cases.jsonl").read_text().splitlines()


@st.composite
def timing(draw):
    source = draw(st.integers(1, 15))
    delays = sorted(draw(st.lists(st.integers(0, source), max_size=20)))
    return delays, source, draw(st.integers(1, 20))


def text(length, unit):
    return " ".join("w" * length) if unit == "word" else "字" * length


def system_of(timings, unit="word", references=1):
    first = [text(target, unit) for *_, target in timings]
    return SystemOutput(
        [text(source, "word") for _, source, _ in timings],
        [Translation(text(len(delays), unit), delays, delays) for delays, *_ in timings],
        [first, [text(40, unit)] * len(timings)][:references],
        "word",
        unit,
    )


def measured(system):
    return result_statistics(system, False, "none")


def scores(system):
    return corpus_scores(measured(system)[0], METRICS)


def for_omnisteval(system):
    references = system.references[0] if system.references else [None] * len(system.sources)
    unit = "word" if system.target_unit == "word" else "char"
    return [
        Instance(t.text, reference, unit, source_length=len(source.split()), emission_cu=t.delays)
        for source, t, reference in zip(
            system.sources, system.translations, references, strict=True
        )
    ]


def simulevals_atd(timings):
    from simuleval.evaluator.instance import TextToTextInstance
    from simuleval.evaluator.scorers.latency_scorer import ATDScorer

    instances = {index: TextToTextInstance(index, None, None) for index in range(len(timings))}
    for instance, (delays, *_) in zip(instances.values(), timings, strict=True):
        instance.delays = delays
    return ATDScorer()(instances) if any(delays for delays, *_ in timings) else math.nan


def check_against_both(timings, *options):
    system = system_of(timings, *options)
    found = scores(system)
    expected = YAALScorer()(for_omnisteval(system)), simulevals_atd(timings)
    ours = found.get("yaal", math.nan), found.get("atd", math.nan)
    assert ours == approx(expected, abs=1e-9, rel=0, nan_ok=True)


@pytest.mark.filterwarnings("ignore:The 'warn' method")
@given(
    st.lists(timing(), min_size=1, max_size=4),
    st.sampled_from(["word", "character"]),
    st.integers(0, 2),
)
def test_yaal_equals_omnisteval_and_atd_equals_simuleval(timings, unit, references):
    check_against_both(timings, unit, references)


def test_so_they_do_on_each_kind_of_policy():
    for case in map(json.loads, CASES):
        check_against_both([(case["delays"], case["source_length"], case["reference_length"])])


@pytest.mark.parametrize(
    ("case", "yaal", "atd"),
    [
        (([3, 4, 5, 6, 6, 6], 6, 6), 3, 3),
        (([4, 4, 4, 4], 4, 4), None, 4),
        (([1, 4, 4, 4], 4, 4), 1, (1 + 3 + 3 + 3) / 4),
        # The output sets the pace of 1/2. Its words end at 2 to 7, and answer 1, 1, 2, 2, 3 and 3.
        (([1, 1, 2, 2, 3, 3], 3, 2), (1 + 0.5 + 1 + 0.5) / 4, (1 + 2 + 2 + 3 + 3 + 4) / 6),
        # The reference sets it.
        (([2, 3], 4, 8), (2 + 2.5) / 2, 2),
        # SimulEval takes no fractions. These end at 2.5 and 3.5, and answer 1 and 2.
        (([1.5, 2.5], 4, 4), 1.5, 1.5),
        (([], 4, 4), None, None),
    ],
)
def test_a_sentence_by_hand(case, yaal, atd):
    [found] = sentence_scores(measured(system_of([case]))[0])
    assert (found["yaal"], found["atd"]) == approx((yaal, atd))


def test_a_latin_word_in_a_text_without_spaces_counts_letter_by_letter():
    output = Translation("WHO来了", [1, 2, 4])
    found = scores(SystemOutput(["a b c d"], [output], [["WHO来了"]], "word", "character"))
    assert found["yaal"] == approx((1 + 0.2 - 0.6 - 0.4) / 4)
    assert found["atd"] == approx(simulevals_atd([([1, 1, 1, 2, 4], 4, 5)]))


def test_al_stays_the_usual_lag_and_a_training_gets_no_new_curve():
    assert usual_lag({name: METRICS[name] for name in ("yaal", "atd", "al")}) == "al"
    curves = yardstick(system_of([([1, 2], 2, 2)]), train_aligner(["w"], ["w"], 1))
    assert "al" in curves and not {"yaal", "atd"} & curves.keys()


@given(st.lists(timing(), min_size=1, max_size=6))
def test_the_shares_equal_omnistevals_and_only_its_suspects_get_a_warning(timings):
    theirs = ShortformDegeneracyScorer()(for_omnisteval(system_of(timings)))
    if shares := early_shares(timings):
        assert shares == approx((theirs["swf"], theirs["efsw"]), abs=1e-9, rel=0)
    assert (shares is None) == math.isnan(theirs["efsw"])
    assert not gaming_notes(timings) or abs(theirs["dsptv"]) > 20 - 1e-9


def wait_k(k, source, output, target):
    return [min(k + j, source) for j in range(output)], source, target


LENGTHS = st.tuples(st.integers(1, 40), st.integers(0, 80), st.integers(1, 80))


@given(st.lists(LENGTHS, min_size=1, max_size=8), st.integers(1, 15) | st.just(math.inf))
def test_wait_k_and_a_full_sentence_system_get_no_warning_at_any_lengths(lengths, k):
    assert gaming_notes([wait_k(k, *each) for each in lengths]) == {}


@pytest.mark.parametrize(
    "timings",
    [
        [wait_k(1, 20, 40, 40)],
        [wait_k(5, 12, 6, 12)],
        [wait_k(7, 6, 6, 6)] * 9 + [wait_k(7, 30, 30, 30)],
    ],
    ids=["a long output", "a short output", "sources that end within k"],
)
def test_a_gap_that_the_lengths_explain_gets_no_warning(timings):
    assert abs(early_shares(timings).gap) > 20 and gaming_notes(timings) == {}


@pytest.mark.parametrize(
    ("timings", "shares"),
    [
        ([([1] + [10] * 9, 10, 10)], (10, 90)),
        ([([1] + [10] * 19, 10, 20)], (5, 90)),
        ([wait_k(1, 10, 10, 10), ([10] * 10, 10, 10)], (45, 90)),
        ([([19] * 20, 20, 20)], (100, 52.5)),
    ],
    ids=["one early word", "and a long output", "only some sentences", "all just before the end"],
)
def test_gamed_latency_gets_a_warning(timings, shares):
    assert early_shares(timings) == approx(shares)
    assert f"gamed: {shares[0]}% of the words" in measured(system_of(timings))[1]["warning"]


@pytest.mark.parametrize(("early", "warned"), [(79, False), (78, True)])
def test_the_warning_begins_beyond_a_gap_of_20(early, warned):
    timings = [([*range(1, early + 1), *[100] * (100 - early)], 100, 100)]
    assert early_shares(timings) == (early, 99) and bool(gaming_notes(timings)) == warned
