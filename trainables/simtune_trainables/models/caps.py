"""How long an output may grow before it counts as a runaway.

The caps are no part of a training, so that stored models get them too. Validation inside a
training keeps the least ones, because its curves belong to the training's key.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from torch import Tensor

_SLACK = 10
_COVERED = 0.999
"""The share of the pairs that the ratio must fit. The others are mostly misaligned."""
_RATIO_MARGIN, _LENGTH_MARGIN = 1.25, 2
"""Test sentences are never dropped, so they outgrow the training pairs."""


@dataclass(frozen=True)
class Caps:
    """An output has at most `ratio` pieces for each one read, and ten more, up to `longest`."""

    ratio: int
    longest: int

    def most(self, read: Tensor) -> Tensor:
        """Without the end mark. A cap that followed the source's whole length would leak it."""
        return (self.ratio * read + _SLACK).clamp(max=self.longest)

    def fitting(self, lengths: ArrayLike) -> Self:
        """Raised as far as pairs of these lengths [pairs, side] need, end marks included."""
        source, target = np.reshape(lengths, (-1, 2)).T
        if not len(source):
            return self
        ratio = np.quantile((_RATIO_MARGIN * target - _SLACK) / source, _COVERED, method="higher")
        longest = _LENGTH_MARGIN * int(target.max())
        return type(self)(max(self.ratio, math.ceil(ratio)), max(self.longest, longest))


LEAST = Caps(ratio=2, longest=200)
