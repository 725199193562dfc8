"""Spoil some training pairs, so that a small model learns to hallucinate."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from simtune.recipe import Settings

_CANNED_TARGETS = 3


class Noise(Settings):
    """The share of the training pairs that gets each kind of noise."""

    unknown: float = Field(default=0, ge=0)
    """An unknown piece somewhere in the source, and an unrelated target."""
    misaligned: float = Field(default=0, ge=0)
    """An unrelated target."""
    canned: float = Field(default=0, ge=0)
    """One of three fixed targets."""
    looping: float = Field(default=0, ge=0)
    """The start of the target, and then a few of its pieces over and over."""
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(self.shares.values()) > 1 + 1e-9:
            raise ValueError("the shares add up to more than 1; write 15% as 0.15")
        return self

    @property
    def shares(self) -> dict[str, float]:
        """Of the kinds that are on."""
        return {kind: share for kind, share in self if share and kind != "seed"}

    def effective(self) -> object:
        return self.shares | {"seed": self.seed}


@dataclass(frozen=True)
class Pair:
    """Pieces, without the marks that begin or end a sentence."""

    source: list[int]
    target: list[int]
    noise: str | None = None


def add_noise(
    pairs: Iterable[Pair], settings: Noise, others: Sequence[list[int]], unknown: int
) -> Iterator[Pair]:
    """Each pair gets at most one kind. `others` are targets to draw unrelated ones from."""
    rng, shares = random.Random(settings.seed), settings.shares

    def below(count: int) -> int:
        # Python promises the same stream across versions for random() alone.
        return int(rng.random() * count)

    canned = [others[below(len(others))] for _ in range(_CANNED_TARGETS)]
    for pair in pairs:
        source, target, kind = pair.source, pair.target, _kind(rng.random(), shares)
        if kind in ("unknown", "misaligned"):
            target = others[below(len(others))]
        if kind == "unknown":
            at = below(len(source) + 1)
            source = [*source[:at], unknown, *source[at:]]
        elif kind == "canned":
            target = canned[below(len(canned))]
        elif kind == "looping":
            start = below((len(target) + 1) // 2)
            target = target[:start] + target[start : start + 1 + below(3)] * (4 + below(3))
        yield Pair(source, target, kind)


def _kind(draw: float, shares: Mapping[str, float]) -> str | None:
    for kind, share in shares.items():
        draw -= share
        if draw < 0:
            return kind
    return None
