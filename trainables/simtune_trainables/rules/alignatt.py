"""AlignAtt (Papi et al. 2023): wait while the model attends most to the newest source."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from simtune_trainables.rules.base import Rule, Step

if TYPE_CHECKING:
    from torch import Tensor


class AlignAtt(Rule):
    latency: int = Field(default=2, ge=0)
    """f: how many of the last words read count as the newest."""
    layer: int | None = Field(default=None, ge=1)
    """By default, two thirds up."""

    def depth_problem(self, layers: int) -> str | None:
        if self.layer and self.layer > layers:
            return f"the model's decoder has no layer {self.layer}; use 1 to {layers}"
        return None

    def writes(self, step: Step) -> Tensor:
        layer = self.layer or max(1, round(2 * len(step.attention) / 3))
        # In text, punctuation draws attention whatever is being translated.
        weights = step.attention[layer - 1].mean(dim=1).masked_fill(~step.content, -1)
        strongest = step.words.gather(1, weights.argmax(dim=1, keepdim=True))[:, 0]
        return step.content.any(dim=1) & (strongest <= step.words_read - self.latency)
