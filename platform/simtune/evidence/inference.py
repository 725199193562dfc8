"""Intervals and tests that cover both test sentences and seeds.

A quantity comes as `draws` [seeds, 1 + resamples]: for each seed its observed value, and then its
value on each resample of the sentences. All seeds and systems share the resamples.
"""

import functools
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from simtune.evidence.looks import ALPHA
from simtune.metric import ratio

Array = NDArray[np.float64]
Score = Callable[[Sequence[float]], float | None]
RESAMPLES = 1000


def resamples(sentences: int, test_set: str) -> NDArray[np.uint8]:
    """How often each sentence counts, [1 + resamples, sentences]: once, and then as drawn.

    A byte holds a count, so that those of every test set can stay in memory.
    """
    rng = np.random.default_rng([sentences, zlib.crc32(test_set.encode())])
    counts = np.ones((1 + RESAMPLES, sentences), dtype=np.uint8)
    for drawn in counts[1:]:
        drawn[:] = np.bincount(rng.integers(sentences, size=sentences), minlength=sentences)
    return counts


def score_sums(sums: Array, score: Score) -> Array:
    """A metric of each row of summed statistics, or NaN where it is undefined."""
    if score is ratio:
        return sums[:, 0] / np.where(sums[:, 1] == 0, np.nan, sums[:, 1])
    return np.array([score(row) for row in sums.tolist()], dtype=np.float64)


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with the two parts of its variance."""

    value: float
    seeds: int
    seed_variance: float
    sentence_variance: float
    interaction_variance: float = 0
    """What `seed_variance` must truly be at least, since seeds differ on single sentences."""

    @staticmethod
    def of(draws: Array) -> "Estimate":
        observed, seeds = draws[:, 0], len(draws)
        drawn = draws[:, 1:][:, np.isfinite(draws[:, 1:]).all(axis=0)]
        by_sentence = float(drawn.mean(axis=0).var(ddof=1)) if drawn.shape[1] > 1 else 0.0
        if seeds == 1:
            return Estimate(float(observed[0]), 1, 0.0, by_sentence)
        interaction = 0.0
        if by_sentence:
            # How seeds differ on single sentences is in the spread of the seeds already.
            own = (drawn - drawn.mean(axis=0)).var(axis=1, ddof=1).sum() / (seeds - 1)
            interaction = min(by_sentence, float(own) / seeds)
        by_seed = float(observed.var(ddof=1)) / seeds
        mean = float(observed.mean())
        return Estimate(mean, seeds, by_seed, by_sentence - interaction, interaction)

    def half_width(self, alpha: float = ALPHA) -> float:
        """Each part has its own quantile (Banerjee 1961).

        Pooling the degrees of freedom, as Welch does, gives too many false verdicts with two seeds.
        A few seeds can agree by chance, so it is never narrower than the plain bootstrap's.
        """
        t, z = stdtrit(self.seeds - 1, alpha / 2) if self.seeds > 1 else 0, ndtri(alpha / 2)
        of_seeds = max(t**2 * self.seed_variance, z**2 * self.interaction_variance)
        return math.sqrt(of_seeds + z**2 * self.sentence_variance)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        return self.value - self.half_width(alpha), self.value + self.half_width(alpha)

    @functools.cached_property
    def p(self) -> float:
        """The level at which the interval just reaches 0. It is 1 for no difference at all."""
        if abs(self.value) < 1e-9:
            return 1.0
        low, high = math.log(1e-12), 0.0
        for _ in range(40):
            middle = (low + high) / 2
            reaches = self.half_width(math.exp(middle)) >= abs(self.value)
            low, high = (middle, high) if reaches else (low, middle)
        return math.exp(high)


def wilson(count: int, total: int) -> tuple[float, float]:
    """The interval of a proportion."""
    square = float(ndtri(ALPHA / 2)) ** 2
    margin = math.sqrt(square * count * (total - count) / total + square**2 / 4)
    low, high = ((count + square / 2 + sign * margin) / (total + square) for sign in (-1, 1))
    return max(0.0, low), min(1.0, high)
