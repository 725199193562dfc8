"""How often a sweep's verdicts are false, and how often they find a true gain, by simulation.

Only the scores are made up. The seeds, the search's winner, the intervals, the looks, Holm's method
and the gates are the product's own. A sweep has a baseline, headline variants that are each the
winner of eight trials, and four ablations of the first. It exits with 1 if a target is missed.
"""

import argparse
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simtune.evidence.differences import Sample, compare_curves
from simtune.evidence.inference import Array
from simtune.evidence.looks import ALPHA, Looks
from simtune.evidence.verdicts import Question, Reading, Verdict, decide
from simtune.search.selection import choose
from simtune.sweep.schema import SeedRange
from simtune.sweep.seeds import Seeds

TRIALS, RESAMPLES, MARGIN = 8, 200, 1.0
ABLATIONS = [f"ablation {n}" for n in range(4)]
Noise = Callable[[np.random.Generator], float]


def normal(rng: np.random.Generator) -> float:
    return float(rng.normal())


def skewed(skew: float) -> Noise:
    """Now and then a seed is much worse. The mean is 0, and the variance 1."""
    shape = 4 / skew**2
    return lambda rng: float(shape - rng.gamma(shape)) / math.sqrt(shape)


@dataclass(frozen=True)
class World:
    """Both noises are those of a difference between two systems."""

    name: str
    seed_sd: float
    sentence_se: float
    gain: float = 0
    """Of the first headline variant, and so of its ablations."""
    headlines: int = 1
    baseline_part: float = 0.5
    """Of the seeds' variance."""
    of_baseline: Noise = normal
    of_variants: Noise = normal
    seeds: tuple[int, int] = (3, 8)
    margin: float | None = None
    """Without one, nothing ends early as `same`: the harder case for false verdicts."""


def sweep(world: World, rng: np.random.Generator) -> dict[str, Verdict]:
    seeds = Seeds.of(SeedRange(min=world.seeds[0], max=world.seeds[1]))
    headline = [f"variant {n}" for n in range(world.headlines)]

    @functools.cache
    def luck(system: str, trial: int, seed: int) -> float:
        part = world.baseline_part if system == "baseline" else 1 - world.baseline_part
        noise = world.of_baseline if system == "baseline" else world.of_variants
        return world.seed_sd * math.sqrt(part) * noise(rng)

    @functools.cache
    def winner(system: str) -> int:
        trials = range(TRIALS if system in headline else 1)
        return choose([{"m": luck(system, n, seeds.search)} for n in trials], {"m": "max"}, {})

    @functools.cache
    def on_sentences(system: str) -> Array:
        """On this test set, and on each resample of it."""
        noise = world.sentence_se / math.sqrt(2) * rng.normal(size=1 + RESAMPLES)
        return np.append(noise[0], noise[0] + noise[1:])

    def sample(system: str, count: int) -> Sample:
        used, gain = seeds.tested[:count], world.gain * (system in (headline[0], *ABLATIONS))
        by_seed = np.array([gain + luck(system, winner(system), seed) for seed in used])
        draws = by_seed[:, None] + on_sentences(system)
        return Sample(used, False, [""], draws[..., None], sentences=1000)

    @functools.cache
    def read(system: str, count: int) -> Reading:
        against = "baseline" if system in headline else headline[0]
        return Reading(compare_curves(sample(system, count), sample(against, count)))

    question = Question("max", world.margin, Looks.plan(*world.seeds))
    return decide(question, headline, {headline[0]: ABLATIONS}, read)


def any_false(world: World, verdicts: dict[str, Verdict]) -> bool:
    true = {"variant 0"} if world.gain else set()
    return any(v.outcome in ("helped", "hurt") for k, v in verdicts.items() if k not in true)


def first_is(outcome: str, look: int | None = None) -> Callable[[World, dict[str, Verdict]], bool]:
    return lambda _, found: (
        found["variant 0"].outcome == outcome
        and look
        in (
            None,
            found["variant 0"].look,
        )
    )


@dataclass(frozen=True)
class Check:
    title: str
    counts: Callable[[World, dict[str, Verdict]], bool]
    worlds: list[tuple[World, float | None]]
    """Each with its target, if it has one."""
    at_most: bool


def checks() -> Iterator[Check]:
    plain, skew = World("seeds and sentences", 0.95, 0.35), skewed(2)
    seedy, quiet = World("mostly seeds", 0.95, 0.1), World("little noise", 0.15, 0.15)
    unequal = replace(seedy, name="variants 3 times as unsteady", baseline_part=0.1)
    noises = [
        plain,
        seedy,
        World("seeds alone", 0.95, 0),
        World("mostly sentences", 0.15, 0.5),
        unequal,
        replace(seedy, name="all seeds skewed", of_baseline=skew, of_variants=skew),
        replace(seedy, name="variants mildly skewed", of_variants=skewed(1)),
    ]
    families = [
        replace(seedy, name="five headline variants", headlines=5),
        replace(seedy, name="five, of which one helps", headlines=5, gain=6),
        replace(seedy, name="two, of which one helps", headlines=2, gain=6),
        replace(seedy, name="one look", seeds=(3, 3)),
        replace(seedy, name="two looks", seeds=(3, 5)),
        replace(seedy, name="five looks", seeds=(3, 20)),
    ]
    beyond = replace(unequal, name="variants unsteady and skewed", of_variants=skew)
    null = [*((world, ALPHA) for world in (*noises, *families)), (beyond, None)]
    yield Check("Sweeps with any false helped or hurt", any_false, null, at_most=True)
    edge = [replace(w, gain=MARGIN, margin=MARGIN) for w in (*noises, quiet, beyond)]
    bounded = [(w, None if w.name == beyond.name else ALPHA) for w in edge]
    yield Check("Called same, with a gain just at the margin", first_is("same"), bounded, True)
    gains = [
        (replace(plain, name="2.22, as HR on Tatoeba", gain=2.22), 0.90),
        (World("1 BLEU", 0.42, 0.2, gain=1), 0.85),
        (World("15.9 BLEU, very unsteady", 3.7, 0.6, gain=15.9), None),
    ]
    yield Check("A true gain is found", first_is("helped"), gains, at_most=False)
    tie = [(replace(quiet, margin=MARGIN), 0.90)]
    yield Check("Called same at the first look", first_is("same", look=0), list(tie), False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, rng, missed = parser.parse_args().runs, np.random.default_rng(0), False
    for check in checks():
        print(f"\n{check.title}, of {runs:,}\n{'':42} share  mean seeds  target")
        for world, target in check.worlds:
            found = [sweep(world, rng) for _ in range(runs)]
            share = np.mean([check.counts(world, verdicts) for verdicts in found])
            seeds = np.mean([verdicts["variant 0"].seeds for verdicts in found])
            aim = ""
            if target is not None:
                error = 2 * math.sqrt(target * (1 - target) / runs)
                met = share <= target + error if check.at_most else share >= target
                aim, missed = f"{target:.0%}{'' if met else ' MISSED'}", missed or not met
            print(f"  {world.name:40}{share:6.1%}{seeds:12.1f}  {aim}", flush=True)
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
