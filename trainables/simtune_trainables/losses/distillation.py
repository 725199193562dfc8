"""KD-SiMT's two terms (Yu et al. 2025, equations 3 and 4)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def hidden_distance(
    student: Sequence[Tensor], teacher: Sequence[Tensor], layers: Sequence[int], real: Tensor
) -> Tensor:
    """One side of HRD: 1 − cosine, summed over `layers`, which count from 1, and real positions.

    States are [batch, length, width] and `real` is [batch, length].
    """
    ours, theirs = (torch.stack([side[n - 1] for n in layers]) for side in (student, teacher))
    return ((1 - functional.cosine_similarity(ours, theirs, dim=-1)) * real).sum()


def output_divergence(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """OPD: KL(teacher ‖ student), summed over the rows of log-probabilities [positions, pieces].

    The factor T² keeps the gradient's size as T changes (Hinton et al. 2015), so that a search
    over the temperature is not also one over λ2.
    """
    if temperature != 1:
        student, teacher = ((side / temperature).log_softmax(dim=-1) for side in (student, teacher))
    return temperature**2 * torch.dot(teacher.exp().flatten(), (teacher - student).flatten())
