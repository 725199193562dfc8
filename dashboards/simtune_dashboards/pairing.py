"""Which curve each curve is set against."""

import collections
import functools
from collections.abc import Iterator, Sequence

from simtune_dashboards.curves import Curve, parts_of, records_of


def pairs(curves: Sequence[Curve]) -> Iterator[tuple[Curve, Curve]]:
    """Each curve with those of its `against` variant at its own place on the grid.

    In a sweep of one variant, each is compared with the first.
    """
    for record in records_of(curves):
        own = [curve for curve in curves if curve.record is record]
        if len({cell.variant for cell in record.cells}) == 1:
            yield from ((curve, own[0]) for curve in own[1:])
        variants: dict[str, _Variant] = collections.defaultdict(_Variant)
        for curve in own:
            variants[curve.variant].add(curve)
        for curve in own:
            if against := curve.against:
                rivals = variants[against].at(curve.place)
                for rival in rivals or [Curve(record, against, against, None, "")]:
                    yield curve, rival


class _Variant:
    """Its curves, by their places."""

    def __init__(self) -> None:
        self._by_axes: dict[frozenset[str], list[Curve]] = collections.defaultdict(list)
        self._by_values = functools.cache(self._index)

    def add(self, curve: Curve) -> None:
        self._by_axes[frozenset(_values(curve.place))].append(curve)

    def at(self, place: str) -> list[Curve]:
        """A variant that sets an axis has left it, and meets every curve along it."""
        axes = frozenset(_values(place))
        along = [
            curve
            for own in self._by_axes
            for curve in self._by_values(own, own & axes).get(_along(place, own & axes), [])
        ]
        return [curve for curve in along if curve.place == place] or along

    def _index(self, own: frozenset[str], shared: frozenset[str]) -> dict[str, list[Curve]]:
        found = collections.defaultdict(list)
        for curve in self._by_axes[own]:
            found[_along(curve.place, shared)].append(curve)
        return found


def _values(place: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in parts_of(place))


def _along(place: str, axes: frozenset[str]) -> str:
    return repr(sorted(item for item in _values(place).items() if item[0] in axes))


def baselines(curves: Sequence[Curve]) -> dict[Curve, Curve]:
    """For each, the first variant of the first sweep: at its place on the grid, if it is there."""
    if not curves:
        return {}
    first, record = curves[0], curves[0].record
    several = len({cell.variant for cell in record.cells}) > 1
    own = (c for c in curves if several and c.record is record and c.variant == first.variant)
    places = {curve.place: curve for curve in own}
    return {curve: places.get(curve.place, first) for curve in curves}
