"""Spoil some training pairs, so that a small model learns to hallucinate."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

KINDS = ("unknown", "misaligned", "canned", "looping")
_CANNED_TARGETS = 3


@dataclass(frozen=True)
class Pair:
    """Pieces, without the marks that begin or end a sentence."""

    source: list[int]
    target: list[int]
    noise: str | None = None


def add_noise(
    pairs: Iterable[Pair], settings: Mapping[str, Any], others: Sequence[list[int]], unknown: int
) -> Iterator[Pair]:
    """Each pair gets at most one kind. `others` are targets to draw unrelated ones from."""
    rng = random.Random(settings["seed"])

    def below(count: int) -> int:
        # Python promises the same stream across versions for random() alone.
        return int(rng.random() * count)

    canned = [others[below(len(others))] for _ in range(_CANNED_TARGETS)]
    for pair in pairs:
        source, target, kind = pair.source, pair.target, _kind(rng.random(), settings)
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


def _kind(draw: float, shares: Mapping[str, Any]) -> str | None:
    for kind in KINDS:
        draw -= shares.get(kind, 0)
        if draw < 0:
            return kind
    return None
