"""Translate what has been read, and write the part that is likely to stay (Liu et al. 2020)."""

import itertools
from collections.abc import Sequence

from pydantic import Field

from simtune_trainables.rules.base import Rule


class _InChunks(Rule):
    latency: int = Field(default=2, ge=1)
    """The words that are read at a time."""

    def words_at_a_time(self) -> int:
        return self.latency


class LocalAgreement(_InChunks):
    n: int = Field(default=2, ge=1)
    """How many hypotheses in a row must agree on a piece."""

    def keeps(self, hypotheses: Sequence[Sequence[int]]) -> int:
        if len(hypotheses) < self.n:
            return 0
        columns = zip(*hypotheses[-self.n :], strict=False)
        return len(list(itertools.takewhile(lambda pieces: len(set(pieces)) == 1, columns)))


class Hold(_InChunks):
    n: int = Field(default=2, ge=0)
    """How many of a hypothesis's last pieces are held back."""

    def keeps(self, hypotheses: Sequence[Sequence[int]]) -> int:
        return len(hypotheses[-1]) - self.n
