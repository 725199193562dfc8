"""Write while the model is sure of the next piece."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from simtune_trainables.rules.base import Rule, Step

if TYPE_CHECKING:
    from torch import Tensor


class Confidence(Rule):
    latency: float = Field(default=0.5, ge=0, le=1)
    """The probability that a piece must pass."""

    def writes(self, step: Step) -> Tensor:
        return step.log_probs.gather(1, step.piece[:, None])[:, 0].exp() > self.latency
