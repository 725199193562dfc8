"""How often a verdict is false, and how often it finds a true gain of 1 BLEU, by simulation.

A sentence has 8 to 20 words. Each n-gram matches with a chance that depends on the sentence, on the
system on that sentence, on the seed, and on the seed on that sentence. The test set is drawn anew
for every run, and BLEU comes out near 36.
"""

import argparse

import numpy as np
from scipy.special import expit

from simtune.evidence.inference import ALPHA, Array, Estimate, resamples

SENTENCES, RESAMPLES = 1000, 200
WEIGHTS = resamples(SENTENCES, "test")[: 1 + RESAMPLES].astype(np.float64)
LOGITS = np.array([0.85, -0.2, -0.9, -1.5])
BLEU_PER_LOGIT = 19.0


def bleu_draws(rng: np.random.Generator, seeds: int, seed_noise: float, gain: float) -> Array:
    """[2 systems, seeds, 1 + resamples]. Lengths equal the references', so no penalty applies."""
    totals = rng.integers(8, 21, SENTENCES)[:, None] - np.arange(4)
    logits = (
        0.8 * rng.normal(size=SENTENCES)
        + 0.2 * rng.normal(size=(2, 1, SENTENCES))
        + 0.2 * rng.normal(size=(2, seeds, SENTENCES))
        + (seed_noise * rng.normal(size=(2, seeds, 1)) + [[[0]], [[gain]]]) / BLEU_PER_LOGIT
    )
    matches = rng.binomial(totals, expit(logits[..., None] + LOGITS))
    return np.asarray(100 * np.exp(np.log(WEIGHTS @ matches / (WEIGHTS @ totals)).mean(axis=-1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print("seed SD  seeds  false verdicts  mean gain  power")
    for seed_noise in (0.1, 0.3, 1.0):
        for seeds in (2, 3, 5):
            pairs = [
                [bleu_draws(rng, seeds, seed_noise, gain) for _ in range(runs)] for gain in (0, 1)
            ]
            none, some = ([Estimate.of(b - a) for a, b in each] for each in pairs)
            false = np.mean([abs(e.value) > e.margin(ALPHA) for e in none])
            power = np.mean([e.value > e.margin(ALPHA) for e in some])
            gain = np.mean([e.value for e in some])
            print(f"{seed_noise:7} {seeds:6} {false:15.1%} {gain:10.2f} {power:6.0%}")


if __name__ == "__main__":
    main()
