"""Points of a space that need no sampler: those of a grid, and those that a sweep names."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simtune.errors import suggest
from simtune.sweep.space import Dimension, Subset
from simtune.sweep.tree import Node, flatten, nest

Params = Mapping[str, Any]


def grid_points(space: Sequence[Dimension], reach: int | None) -> Iterator[Params]:
    """In the listed order, if the search is sure to `reach` them all. Otherwise along diagonals.

    Every key then moves from each point to the next, however early the search ends.
    """
    axes = {dimension.key: list(dimension.all_values() or ()) for dimension in space}
    if reach is not None and reach >= math.prod(map(len, axes.values())):
        yield from (dict(zip(axes, v, strict=True)) for v in itertools.product(*axes.values()))
        return
    longest = max(axes, key=lambda key: len(axes[key]))
    shifts = (range(1 if key == longest else len(values)) for key, values in axes.items())
    for shift, step in itertools.product(itertools.product(*shifts), range(len(axes[longest]))):
        pairs = zip(axes.items(), shift, strict=True)
        yield {key: values[(step + by) % len(values)] for (key, values), by in pairs}


def read_start(search: Node, space: Sequence[Dimension]) -> list[dict[str, Node]]:
    """Each point of `search.start`, by searched key. It may leave some to the sampler."""
    given = search.value.get("start")
    if given is None or given.value is None:
        return []
    keys, points = [dimension.key for dimension in space], []
    for point in map(nest, given.value if isinstance(given.value, list) else [given]):
        for name in flatten(point.plain()):
            if not any(f"{name}.".startswith(f"{key}.") for key in keys):
                raise (point.get(name) or point).error(
                    f"{name} is not in search.space; {suggest(name, keys)}"
                )
        points.append({key: node for key in keys if (node := point.get(key))})
    return points


def start_point(point: Mapping[str, Node], space: Sequence[Dimension]) -> Params:
    """The part of it that lies in one study's space."""
    params = {}
    for dimension in (dimension for dimension in space if dimension.key in point):
        value = point[dimension.key].plain()
        if value == [] and isinstance(dimension, Subset) and not dimension.empty:
            raise point[dimension.key].error(
                f"search.space does not hold the empty set of {dimension.key}; add empty: true "
                "beside its subset"
            )
        if not dimension.contains(value):
            raise point[dimension.key].error(
                f"search.space does not hold this value of {dimension.key}; widen the space, or "
                "choose a value within it"
            )
        if isinstance(dimension, Subset):
            value = [item for item in dimension.items if item in value]
        params[dimension.key] = value
    return params
