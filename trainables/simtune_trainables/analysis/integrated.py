"""Integrated Gradients (Sundararajan et al. 2017) over the source and the target prefix.

The path runs from a source of baseline vectors and a prefix of the start mark and baseline vectors
to the real input. Masks, positions, task prefixes and language tokens stay as they really are.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.attribution import entropy, shares, step_log_probs
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import Latency

_BATCH_TOKENS = 1024
_TOLERANCE, _NEGLIGIBLE_GAP = 0.05, 0.01
"""As a share of what is to be explained (Sundararajan et al., section 5), and in nats a piece."""
_ROUNDS, _PARTS = 12, 4
"""A round of refinement cuts the worst steps into parts, and costs half as much as the start."""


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

    @property
    def converged(self) -> bool:
        allowed = _TOLERANCE * self.differences.abs().mean() + _NEGLIGIBLE_GAP
        return bool(self.gaps.mean() <= allowed)

    @property
    def features(self) -> Tensor:
        """[output pieces, 4], in the order of `FEATURES`. Those of an empty prefix are 0."""
        source, prefix = self.source, self.prefix
        # Pairs of neighbours within each piece's own prefix.
        within = torch.arange(1, max(1, prefix.shape[1])) < torch.arange(len(prefix))[:, None]
        variations = shares(source).diff().abs(), shares(prefix).diff().abs() * within
        columns = [entropy(source), entropy(prefix), *(each.sum(dim=1) for each in variations)]
        return torch.stack(columns, dim=1)


class _Path:
    """A point on it is an α from 0, the baseline, to 1, the real input."""

    def __init__(
        self, translator: Translator, pair: Batch, latency: Latency, baseline: Baseline
    ) -> None:
        self._translator, self._pair, network = translator, pair, translator.network
        self.chosen = chosen = network.counted_steps(pair)[0]
        self.moving = network.counted_source(pair)[0], torch.cat([chosen.new_zeros(1), chosen[:-1]])
        self._lesson = Lesson(latency=latency, decisions={})
        self._origins = [network.baseline(side, baseline) for side in (0, 1)]
        self._spans: dict[int, Tensor] = {}
        self._at_once = max(1, _BATCH_TOKENS // max(pair.source.shape[1], pair.target.shape[1]))

    @torch.no_grad()
    def values(self, alphas: Tensor) -> Tensor:
        """F, as [points, output pieces]."""
        parts = [torch.stack(self._walk(some)[0], dim=1) for some in alphas.split(self._at_once)]
        return torch.cat(parts).cpu()

    def slopes(self, alphas: Tensor) -> Tensor:
        """Each piece's part in dF/dα, as [points, output pieces, source and prefix pieces]."""
        parts = []
        for some in alphas.split(self._at_once):
            values, points = self._walk(some)
            rows = []
            for value in values:
                gradients = torch.autograd.grad(value.sum(), points, retain_graph=True)
                sides = ((g * self._spans[side]).sum(dim=2) for side, g in enumerate(gradients))
                rows.append(torch.cat(list(sides), dim=1)[:, torch.cat(self.moving)])
            parts.append(torch.stack(rows, dim=1).cpu())
        return torch.cat(parts)

    def _walk(self, alphas: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """F of each position at these points, and both sides' vectors there."""
        points: dict[int, Tensor] = {}

        def move(side: int, vectors: Tensor) -> Tensor:
            span = self._spans[side] = (vectors[0] - self._origins[side]) * self.moving[side][
                :, None
            ]
            # Counted from the baseline, since a step back from the input would round a tiny α away.
            start = torch.where(self.moving[side][:, None], self._origins[side], vectors[0])
            points[side] = (start + alphas.to(vectors)[:, None, None] * span).requires_grad_()
            return points[side]

        pair, count = self._pair, len(alphas)
        batch = Batch(*(side.expand(count, -1) for side in (pair.source, pair.target)))
        with self._translator.network.editing(move):
            outcome = self._translator.train_pass(batch, self._lesson)
        positions = self.chosen.nonzero()[:, 0]
        values = [step_log_probs(outcome, batch, n.expand(count)) for n in positions]
        return values, [points[0], points[1]]


def integrated_gradients(
    translator: Translator,
    source: list[int],
    target: list[int],
    latency: Latency,
    baseline: Baseline,
    steps: int,
    rounds: int = _ROUNDS,
) -> Explanation:
    """For one pair of framed pieces, by the midpoint rule on equal `steps`.

    Until it has converged, the steps that miss the change of F across them by most are cut finer.
    """
    pair = Batch(torch.tensor([source]), torch.tensor([target])).to(translator.device)
    path = _Path(translator, pair, latency, baseline)
    pieces = pair.source[0, path.moving[0]].tolist(), pair.target[0, path.chosen].tolist()

    def areas(starts: Tensor, widths: Tensor) -> Tensor:
        slopes = path.slopes(starts + widths / 2)
        return slopes * widths.to(slopes)[:, None, None]

    def misses(starts: Tensor, widths: Tensor, found: Tensor) -> Tensor:
        rises = path.values(starts + widths) - path.values(starts)
        return (found.sum(dim=2) - rises).abs().sum(dim=1)

    def explanation(found: Tensor) -> Explanation:
        sides = found.sum(dim=0).tensor_split([len(pieces[0])], dim=1)
        return Explanation(*pieces, sides[0], sides[1], real, real - empty)

    with translator.measuring():
        # The real input goes first, since the policy's decisions there hold along the path.
        real, empty = (path.values(torch.tensor([end]))[0] for end in (1.0, 0.0))
        starts = torch.arange(steps, dtype=torch.float64) / steps
        widths = torch.full_like(starts, 1 / steps)
        found, errors = areas(starts, widths), torch.zeros(0)
        for _ in range(rounds):
            if explanation(found).converged:
                break
            new = slice(len(errors), None)
            errors = torch.cat([errors, misses(starts[new], widths[new], found[new])])
            order = errors.argsort(descending=True, stable=True)
            worst, kept = order.tensor_split([max(1, steps // (2 * _PARTS))])
            finer = (widths[worst] / _PARTS).repeat_interleave(_PARTS)
            within = torch.arange(_PARTS).repeat(len(worst))
            added = starts[worst].repeat_interleave(_PARTS) + finer * within
            starts, widths = torch.cat([starts[kept], added]), torch.cat([widths[kept], finer])
            found, errors = torch.cat([found[kept], areas(added, finer)]), errors[kept]
    return explanation(found)
