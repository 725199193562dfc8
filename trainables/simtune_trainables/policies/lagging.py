"""Differentiable average lagging over a batch."""

from torch import Tensor

from simtune_trainables.data.batches import Batch


def differentiable_lagging(delays: Tensor, batch: Batch) -> Tensor:
    """Each sentence's DAL [batch] in pieces, from delays [batch, target] that may be fractions."""
    source_lengths = batch.source_mask.sum(dim=1, keepdim=True).to(delays.dtype)
    target_lengths = batch.target_mask.sum(dim=1, keepdim=True)
    lags = delays - (batch.positions - 1) * source_lengths / target_lengths
    return (lags.cummax(dim=1).values * batch.target_mask / target_lengths).sum(dim=1)
