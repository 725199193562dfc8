"""Intervals, tests and interpolation, against hand values, peers and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from simtune.evidence.differences import Sample, compare_curves, compare_points
from simtune.evidence.inference import Estimate, resamples, score_sums, wilson
from simtune.evidence.latency import interpolate, mean_difference
from simtune.evidence.pareto import pareto_front
from simtune.recipe import Metric, ratio

# The averages of KD-SiMT's Table 7 (Yu et al. 2025), as AL and BLEU.
MMA = np.array([[2.59, 5.72, 7.42, 9.51, 11.99], [25.59, 33.27, 37.42, 38.16, 38.61]])
MMA_KD = np.array([[7.59, 9.20, 10.21, 13.42, 16.79], [40.99, 42.41, 43.44, 42.97, 43.19]])


def test_the_papers_gain_for_mma_shrinks_at_equal_latency():
    assert MMA_KD[1, 0] - MMA[1, 0] == approx(15.4)
    by_hand = 40.99 - (37.42 + (38.16 - 37.42) * (7.59 - 7.42) / (9.51 - 7.42))
    assert (
        mean_difference(tuple(MMA_KD[:, :1]), tuple(MMA))
        == approx(by_hand)
        == approx(3.5, abs=0.02)
    )


curves = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 50)),
    min_size=2,
    max_size=6,
    unique_by=lambda p: p[0],
)


@given(curves, curves)
def test_the_mean_difference_equals_a_fine_sum_over_the_shared_range(first, second):
    (a, b), sides = (np.array(sorted(c), float).T for c in (first, second)), (first, second)
    start, end = max(a[0, 0], b[0, 0]), min(a[0, -1], b[0, -1])
    at = start + (end - start) * (np.arange(20_000) + 0.5) / 20_000
    expected = (np.interp(at, *a) - np.interp(at, *b)).mean()
    assert mean_difference(*(tuple(np.array(c, float).T) for c in sides)) == approx(
        expected, abs=1e-3
    )


def test_points_of_one_latency_count_as_their_mean():
    found = interpolate(np.array([3.0, 1, 1]), np.array([30.0, 12, 8]), np.array([0.0, 1, 2, 9]))
    assert found.tolist() == [10, 10, 20, 30]


def test_an_undefined_point_spoils_only_the_lines_that_touch_it():
    values = np.array([[10, 20, np.nan], [np.nan, 20, 40]])
    found = interpolate(np.array([[1.0, 2, 3]] * 2), values, np.array([1.5, 2, 2.5]))
    np.testing.assert_array_equal(found, [[15, 20, np.nan], [np.nan, 20, 30]])


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12))
def test_the_pareto_front_is_what_no_other_point_beats(points):
    beaten = [any(q != p and min(np.subtract(p, q)) >= 0 for q in points) for p in points]
    assert pareto_front(points) == {index for index, lost in enumerate(beaten) if not lost}


def test_wilson():
    for count, total in [(0, 10), (3, 20), (50, 50)]:
        assert wilson(count, total) == approx(
            tuple(stats.binomtest(count, total).proportion_ci(method="wilson"))
        )


def test_without_sentence_noise_it_is_students_paired_test():
    differences = np.array([0.4, 1.1, 0.9])
    found, peer = (
        Estimate.of(np.repeat(differences[:, None], 50, axis=1)),
        stats.ttest_1samp(differences, 0),
    )
    assert (found.p, found.interval()) == (
        approx(peer.pvalue),
        approx(tuple(peer.confidence_interval())),
    )


@pytest.mark.parametrize("seeds", [1, 2, 5])
def test_no_difference_is_never_significant(seeds):
    assert Estimate.of(np.zeros((seeds, 100))).p == 1


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(
    "noise", [(0.1, 1, 1), (0.03, 1, 1), (0, 1, 0.2), (0, 0, 1), (1, 0.1, 0.1)]
)
def test_false_verdicts_stay_within_five_percent(seeds, noise):
    """The parts of the noise are a seed's, a sentence's, and that of the two together."""
    rng, sentences, runs = np.random.default_rng(seeds), 100, 1000
    weights, wrong = resamples(sentences, "test")[:201] / sentences, 0
    for _ in range(runs):
        shapes = (seeds, 1), (1, sentences), (seeds, sentences)
        differences = sum(size * rng.normal(size=s) for size, s in zip(noise, shapes, strict=True))
        found = Estimate.of(differences @ weights.T)
        wrong += abs(found.value) > found.half_width()
    assert wrong / runs <= 0.05 + 2.5 * (0.05 * 0.95 / runs) ** 0.5


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_seeds_that_agree_by_chance_keep_the_noise_of_the_sentences(seeds):
    differences = np.random.default_rng(seeds).normal(size=(seeds, 400))
    differences += 0.02 - differences.mean(axis=1, keepdims=True)
    found = Estimate.of(differences @ resamples(400, "test").T / 400)
    peer = stats.ttest_1samp(differences.mean(axis=0), 0)
    low, high = peer.confidence_interval()
    assert found.half_width() == approx((high - low) / 2, rel=0.07)
    assert found.p == approx(peer.pvalue, abs=0.03)


def test_a_ratio_without_sentences_is_left_out_of_the_interval():
    draws = score_sums(np.array([[6.0, 2], [4, 2], [0, 0], [8, 2]]), ratio)
    assert Estimate.of(draws[None]) == Estimate(3, 1, 0, 2)


def sample(values, latencies=None):
    """By seed, a value for each point. No sentence has a say."""

    def draws(rows):
        return np.repeat(np.array(list(rows), dtype=float)[:, None], 3, axis=1)

    lags = latencies and draws([latencies] * len(values))
    settings = [f"k={n}" for n in range(len(next(iter(values.values()))))]
    return Sample(list(values), False, settings, draws(values.values()), 0, lags)


def test_systems_are_paired_by_seed():
    base = sample({1: [10], 2: [20], 3: [30], 4: [99]})
    found = compare_curves(sample({3: [32.1], 1: [11.9], 2: [22]}), base)
    assert (found.seeds, found.estimate.value) == (3, approx(2))
    assert found.estimate.p == approx(stats.ttest_1samp([1.9, 2, 2.1], 0).pvalue)
    elsewhere = sample({1: [0, 0], 2: [0, 0]}, latencies=[5, 6])
    apart = compare_curves(elsewhere, sample({1: [0], 2: [0]}, [1]), Metric("Lag", "min"))
    assert apart.estimate is None


@pytest.mark.parametrize(("tolerance", "value"), [(0.2, 1), (0.02, None)])
def test_a_latency_says_how_near_is_near_enough(tolerance, value):
    ours, theirs = (
        sample({1: [3 + up, 9], 2: [3 + up, 9]}, lags) for up, lags in ((1, [1.1, 2]), (0, [1, 0]))
    )
    found = compare_curves(ours, theirs, Metric("Lag", "min", tolerance=tolerance))
    assert (found.estimate and found.estimate.value) == value
    points = [(each.setting, each.estimate.value) for each in compare_points(ours, theirs)]
    assert points == [("k=0", 1), ("k=1", 0)]
