"""Which systems of a sweep meet, and which of those comparisons decide."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from simtune.comparing.curves import Curve
from simtune.evidence.pairing import Place, nearest_of


@dataclass(frozen=True)
class Pair:
    curve: Curve
    baseline: Curve

    @property
    def test(self) -> Hashable:
        """Pairs of the very same two systems are one test."""
        return self.curve.system, self.baseline.system

    @property
    def identical(self) -> bool:
        return self.curve.system == self.baseline.system


class Families:
    """The tests of one sweep's curves: the headline ones, and the ablations behind each."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self.pairs = list(dict.fromkeys(_pairs(curves)))
        self.tests: dict[Hashable, list[Pair]] = collections.defaultdict(list)
        against = collections.defaultdict(list)
        for pair in self.pairs:
            self.tests[pair.test].append(pair)
            against[pair.baseline.system].append(pair)
        named, distinct = (
            curves[0].record.question.headline,
            [p for p in self.pairs if not p.identical],
        )
        self.headline = list(dict.fromkeys(p.test for p in distinct if p.curve.variant in named))
        self.ablations: dict[Hashable, list[Hashable]] = {}
        placed, pending = set(self.headline), collections.deque(self.headline)
        while pending:
            test = pending.popleft()
            behind = (p.test for p in against[self.tests[test][0].curve.system] if not p.identical)
            self.ablations[test] = [each for each in dict.fromkeys(behind) if each not in placed]
            placed.update(self.ablations[test])
            pending += self.ablations[test]

    def with_ablations(self, test: Hashable) -> Iterator[Hashable]:
        yield test
        for ablation in self.ablations[test]:
            yield from self.with_ablations(ablation)


def _pairs(curves: Sequence[Curve]) -> Iterator[Pair]:
    """Each with its `against` variant, or if there is one variant with the first."""
    record = curves[0].record
    if len({cell.variant for cell in record.cells}) == 1:
        yield from (Pair(curve, curves[0]) for curve in curves[1:])
    variants: dict[str | None, dict[Place, Curve]] = collections.defaultdict(dict)
    for curve in curves:
        variants[curve.variant] |= dict.fromkeys(curve.places, curve)
    nearest = {name: nearest_of(variants[name]) for name in {curve.against for curve in curves}}
    for curve in curves:
        if against := curve.against:
            places = (place for own in curve.places for place in nearest[against](own))
            rivals = [variants[against][place] for place in places]
            for rival in rivals or [Curve(record, against, against, against, None, curve.place)]:
                yield Pair(curve, rival)
