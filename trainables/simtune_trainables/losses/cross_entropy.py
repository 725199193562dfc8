"""Cross-entropy with label smoothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def cross_entropy(log_probs: Tensor, pieces: Tensor, smoothing: float) -> Tensor:
    """Sum over positions, from `log_probs` [positions, vocabulary] and `pieces` [positions]."""
    apply: Callable[..., Tensor] = _CrossEntropy.apply
    return apply(log_probs, pieces[:, None], smoothing - 1, -smoothing / log_probs.shape[1])


class _CrossEntropy(torch.autograd.Function):
    """Its gradient is written in one pass over the vocabulary, where autograd's takes three."""

    @staticmethod
    def forward(context: Any, log_probs: Tensor, pieces: Tensor, own: float, each: float) -> Tensor:
        context.save_for_backward(pieces)
        context.rest = log_probs.shape, own, each
        return own * log_probs.gather(1, pieces).sum() + each * log_probs.sum()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        [pieces], (shape, own, each), [gradient] = context.saved_tensors, context.rest, gradients
        spread = (each * gradient).expand(shape).clone()
        return spread.scatter_add_(1, pieces, (own * gradient).expand_as(pieces)), None, None, None
