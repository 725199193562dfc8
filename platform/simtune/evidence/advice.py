"""What would decide a comparison that is undecided, if its difference and noise stay as seen."""

import math
from dataclasses import dataclass, replace

from simtune.evidence.inference import Estimate
from simtune.evidence.verdicts import Verdict

MOST_SEEDS = 50
_LARGER_TEST_SETS = (2, 3, 5, 10, 30, 100)
_FOR_POWER = 0.84
"""Standard errors by which a difference must clear a test, to pass it four times in five."""


@dataclass(frozen=True)
class Advice:
    detectable: float
    """The difference that these seeds and sentences would have found, four times in five."""
    seeds_dominate: bool
    """Whether they widen the interval more than the sentences do."""
    seeds: int | None
    """How many would decide it. None if no number within reach would."""
    sentences: int = 1
    """By how many times the test set must grow as well."""


def advise(verdict: Verdict, estimate: Estimate) -> Advice:
    """With one seed in the estimate, it is about the sentences alone."""
    of_seeds = replace(estimate, sentence_variance=0).half_width(verdict.alpha)
    by_sentence = replace(estimate, seed_variance=0, interaction_variance=0)
    dominate = of_seeds > by_sentence.half_width(verdict.alpha)
    found = Advice(_reach(estimate, verdict.alpha), dominate, None)
    now = estimate.seeds
    options = [(seeds, 1) for seeds in range(now + 1, MOST_SEEDS + 1)] if now > 1 else []
    beside = range(now, max(8, 2 * now) + 1) if now > 1 else [now]
    options += [(seeds, factor) for factor in _LARGER_TEST_SETS for seeds in beside]
    for seeds, factor in options:
        variances = estimate.seed_variance * now / seeds, estimate.sentence_variance / factor
        interaction = estimate.interaction_variance * now / seeds / factor
        if _would_decide(verdict, Estimate(estimate.value, seeds, *variances, interaction)):
            return replace(found, seeds=seeds, sentences=factor)
    return found


def _reach(estimate: Estimate, alpha: float) -> float:
    by_seed = max(estimate.seed_variance, estimate.interaction_variance)
    error = math.sqrt(by_seed + estimate.sentence_variance)
    return estimate.half_width(alpha) + _FOR_POWER * error


def _would_decide(verdict: Verdict, estimate: Estimate) -> bool:
    level, margin = verdict.question.looks.up_to(estimate.seeds).level, verdict.question.margin
    size = abs(estimate.value)
    if margin and estimate.seeds > 1 and size + _reach(estimate, 2 * level) < margin:
        return True
    return size > _reach(estimate, verdict.share * level)
