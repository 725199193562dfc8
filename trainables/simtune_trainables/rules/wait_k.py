"""Wait-k at test time (Ma et al. 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from simtune_trainables.rules.base import Rule, Step

if TYPE_CHECKING:
    from torch import Tensor


class WaitK(Rule):
    latency: int = Field(default=3, ge=1)
    """k, in pieces. The model also sees the rest of the last one's word, which costs nothing."""
    adaptive = False

    def writes(self, step: Step) -> Tensor:
        return step.pieces_read >= self.latency + step.position - 1
