"""Integrated Gradients (Sundararajan et al. 2017) over the source and the target prefix.

The path runs from a source of baseline vectors and a prefix of the start mark and baseline vectors
to the real input. Masks, positions, task prefixes and language tokens stay as they really are.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.attribution import step_log_probs
from simtune_trainables.losses.settings import Baseline
from simtune_trainables.models.network import Network
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import Latency

_BATCH_TOKENS = 1024
LARGE_GAP = 1.0
"""In nats. Beyond this mean, the attributions leave much of the prediction unexplained."""


@dataclass(frozen=True)
class Explanation:
    """A row for each output piece that the network chooses, the end mark included."""

    source_pieces: list[int]
    output_pieces: list[int]
    source: Tensor
    """[output pieces, source pieces]"""
    prefix: Tensor
    """[output pieces, output pieces − 1], and 0 from the diagonal on."""
    log_probs: Tensor
    differences: Tensor
    """F(x) − F(x′), which a row's attributions sum to as the path's steps get finer."""

    @property
    def gaps(self) -> Tensor:
        return (self.source.sum(dim=1) + self.prefix.sum(dim=1) - self.differences).abs()


def integrated_gradients(
    network: Network,
    source: list[int],
    target: list[int],
    latency: Latency,
    baseline: Baseline,
    steps: int,
) -> Explanation:
    """For one pair of framed pieces, by the midpoint rule."""
    pair = Batch(torch.tensor([source]), torch.tensor([target])).to(network.device)
    chosen = network.counted_steps(pair)[0]
    moving = [network.counted_source(pair)[0], torch.cat([chosen.new_zeros(1), chosen[:-1]])]
    lesson, positions = Lesson(latency=latency, decisions={}), chosen.nonzero()[:, 0]
    origins = [network.baseline(side, baseline) for side in (0, 1)]
    spans: dict[int, Tensor] = {}

    def walk(alphas: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """F of each position at these points of the path, and both sides' vectors there."""
        points: dict[int, Tensor] = {}

        def move(side: int, vectors: Tensor) -> Tensor:
            spans[side] = (vectors[0] - origins[side]) * moving[side][:, None]
            back = (1 - alphas.to(vectors))[:, None, None] * spans[side]
            points[side] = (vectors - back).requires_grad_()
            return points[side]

        batch = Batch(*(side.expand(len(alphas), -1) for side in (pair.source, pair.target)))
        with network.editing(move):
            outcome = network.train_pass(batch, lesson)
        values = [step_log_probs(outcome, batch, n.expand(len(alphas))).sum() for n in positions]
        return values, [points[0], points[1]]

    with network.measuring():
        with torch.no_grad():
            # The real input goes first, since the policy's decisions there hold along the path.
            real, empty = (torch.stack(walk(torch.tensor([end]))[0]) for end in (1.0, 0.0))
        totals = [real.new_zeros(len(positions), len(side)) for side in moving]
        midpoints = (torch.arange(steps, dtype=torch.float64) + 0.5) / steps
        for alphas in midpoints.split(max(1, _BATCH_TOKENS // max(len(source), len(target)))):
            values, points = walk(alphas)
            for row, value in enumerate(values):
                gradients = torch.autograd.grad(value, points, retain_graph=True)
                for side, gradient in enumerate(gradients):
                    totals[side][row] += (gradient.sum(dim=0) * spans[side]).sum(dim=1) / steps
    on_source, on_prefix = (t[:, m].cpu() for t, m in zip(totals, moving, strict=True))
    pieces = pair.source[0, moving[0]].tolist(), pair.target[0, chosen].tolist()
    return Explanation(*pieces, on_source, on_prefix, real.cpu(), (real - empty).cpu())
