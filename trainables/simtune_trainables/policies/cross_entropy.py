"""Cross-entropy with label smoothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.data.tokenizer import EOS
from simtune_trainables.networks.base import IMPOSSIBLE
from simtune_trainables.policies.base import Lesson, Pass, sum_in_chunks


def cross_entropy(log_probs: Tensor, pieces: Tensor, smoothing: float) -> Tensor:
    """Sum over positions, from `log_probs` [positions, vocabulary] and `pieces` [positions]."""
    # Smoothing gives no share to the reserved ids where these are none of the network's pieces.
    absent = (log_probs[:1, : EOS + 1] == IMPOSSIBLE).sum()
    each = (-smoothing / (log_probs.shape[1] - absent).double()).to(log_probs.dtype)
    apply: Callable[..., Tensor] = _CrossEntropy.apply
    total = apply(log_probs, pieces[:, None], smoothing - 1, each)
    return total - each * absent * IMPOSSIBLE * len(log_probs)


def reference_loss(result: Pass, batch: Batch, lesson: Lesson) -> Tensor:
    def loss(rows: slice, log_probs: Tensor) -> Tensor:
        return cross_entropy(log_probs, batch.target_pieces[rows], lesson.label_smoothing)

    return sum_in_chunks(loss, result)


class _CrossEntropy(torch.autograd.Function):
    """Its gradient is written in one pass over the vocabulary, where autograd's takes three."""

    @staticmethod
    def forward(
        context: Any, log_probs: Tensor, pieces: Tensor, own: float, each: Tensor
    ) -> Tensor:
        context.save_for_backward(pieces)
        context.rest = log_probs.shape, own, each
        return own * log_probs.gather(1, pieces).sum() + each * log_probs.sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        [pieces], (shape, own, each), [gradient] = context.saved_tensors, context.rest, gradients
        spread = (each * gradient).expand(shape).clone()
        return spread.scatter_add_(1, pieces, (own * gradient).expand_as(pieces)), None, None, None
