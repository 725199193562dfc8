"""The entropy of a model's attributions, measured with dropout off."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from simtune_trainables.data.batches import Batch, pack, pad
from simtune_trainables.device import seed_torch
from simtune_trainables.losses.attribution import AttributedPass
from simtune_trainables.models.model import Model
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import Latency

_BATCH_TOKENS = 600


def entropy_statistics(
    model: Model,
    pairs: Sequence[tuple[str, str]],
    latency: Latency,
    baseline: Baseline,
    samples: int | None = None,
) -> NDArray[np.float64]:
    """Each pair's summed entropy and its steps: exact, or from so many sampled steps."""
    translator, tokenizer, network = model.translator, model.tokenizer, model.translator.network
    sides = [[tokenizer.encode(pair[side], side) for pair in pairs] for side in (0, 1)]
    sizes = np.array([max(map(len, pair)) for pair in zip(*sides, strict=True)], dtype=np.int64)
    usable = [all(p) and n <= (network.positions or n) for p, n in zip(pairs, sizes, strict=True)]
    order = [i for i in np.argsort(list(map(len, sides[1])), kind="stable") if usable[i]]
    statistics = np.zeros((len(pairs), 2))
    seed_torch(0, "measured steps")
    with translator.measuring():
        for group in pack(np.array(order, dtype=np.int64), sizes, _BATCH_TOKENS):
            batch = Batch(*(pad([side[i] for i in group]) for side in sides)).to(network.device)
            measured = AttributedPass.run(
                translator, batch, Lesson(latency=latency), baseline, False
            )
            statistics[group, 0] = measured.entropy_sums(samples).tolist()
            statistics[group, 1] = network.counted_steps(batch).sum(dim=1).tolist()
    return statistics
