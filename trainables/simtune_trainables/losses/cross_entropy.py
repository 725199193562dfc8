"""Cross-entropy with label smoothing."""

from torch import Tensor


def cross_entropy(log_probs: Tensor, pieces: Tensor, smoothing: float) -> Tensor:
    """Sum over positions, from `log_probs` [positions, vocabulary] and `pieces` [positions]."""
    reference = log_probs.gather(1, pieces[:, None]).sum()
    return -(1 - smoothing) * reference - smoothing / log_probs.shape[1] * log_probs.sum()
