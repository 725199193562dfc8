"""Attribution entropy: the loss's own quantity, measured on references with dropout off."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtune.recipe import Progress, Workspace, write_scores
from simtune_trainables.analysis.catalogue import ENTROPY
from simtune_trainables.analysis.common import open_inputs
from simtune_trainables.data.batches import Batch, pack, pad
from simtune_trainables.data.text import spread
from simtune_trainables.losses.attribution import AttributedPass
from simtune_trainables.losses.settings import Baseline
from simtune_trainables.models.any import AnyModel
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import Latency
from simtune_trainables.training.schedule import seed_torch

_BATCH_TOKENS = 600


def entropy_statistics(
    model: AnyModel,
    pairs: Sequence[tuple[str, str]],
    latency: Latency,
    baseline: Baseline,
    samples: int | None = None,
) -> NDArray[np.float64]:
    """Each pair's summed entropy and its steps: exact, or from so many sampled steps."""
    network, coder = model.translator, model.vocabularies
    sides = [[coder.encode(pair[side], side) for pair in pairs] for side in (0, 1)]
    sizes = np.array([max(map(len, pair)) for pair in zip(*sides, strict=True)], dtype=np.int64)
    usable = [all(p) and n <= (model.positions or n) for p, n in zip(pairs, sizes, strict=True)]
    order = [i for i in np.argsort(list(map(len, sides[1])), kind="stable") if usable[i]]
    statistics = np.zeros((len(pairs), 2))
    seed_torch(0, "measured steps")
    with network.measuring():
        for group in pack(np.array(order, dtype=np.int64), sizes, _BATCH_TOKENS):
            batch = Batch(*(pad([side[i] for i in group]) for side in sides)).to(network.device)
            measured = AttributedPass.run(network, batch, Lesson(latency=latency), baseline, False)
            statistics[group, 0] = measured.entropy_sums(samples).tolist()
            statistics[group, 1] = network.counted_steps(batch).sum(dim=1).tolist()
    return statistics


def build_entropy(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    statistics = np.zeros((text.length, 2))
    if text.references:
        pairs = list(zip(text.lines(0), text.lines(1), strict=True))
        chosen = spread(range(text.length), text.length, settings["sentences"])
        statistics[chosen] = entropy_statistics(
            model, [pairs[i] for i in chosen], settings["latency"], settings["baseline"]
        )
    yield Progress(
        metrics=write_scores(workspace.out, {"attribution_entropy": statistics}, ENTROPY)
    )
