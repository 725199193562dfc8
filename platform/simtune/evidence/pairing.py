"""Which systems on a grid meet in a comparison."""

import collections
import functools
from collections.abc import Callable, Collection

Place = frozenset[tuple[str, str]]
"""A value for each of some axes of the grid."""


def nearest_of(baselines: Collection[Place]) -> Callable[[Place], list[Place]]:
    """Finds those that a place meets. A variant that sets an axis meets every one along it."""
    own_axes = dict.fromkeys(frozenset(dict(place)) for place in baselines)

    @functools.cache
    def along(axes: frozenset[str]) -> dict[Place, list[Place]]:
        found = collections.defaultdict(list)
        for place in baselines:
            found[_within(place, axes)].append(place)
        return found

    def nearest(place: Place) -> list[Place]:
        axes = frozenset(dict(place))
        shared = dict.fromkeys(_within(place, own) for own in own_axes)
        return [place] if place in baselines else [p for each in shared for p in along(axes)[each]]

    return nearest


def _within(place: Place, axes: frozenset[str]) -> Place:
    return frozenset(item for item in place if item[0] in axes)
