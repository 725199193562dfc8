"""Compare curves at equal latency. The last axis holds a curve's points, in any order."""

import numpy as np
from numpy.typing import NDArray

from simtune.evidence.inference import Array


def interpolate(latency: Array, values: Array, at: Array) -> Array:
    """Along straight lines between the points. Beyond a curve's ends, it is its nearest point.

    Points of one latency count as their mean. Only the points next to `at` have a say.
    """
    order = latency.argsort(axis=-1)
    latency, values = (np.take_along_axis(each, order, axis=-1) for each in (latency, values))
    distinct = np.diff(latency, prepend=-np.inf).ravel() > 0
    ties = distinct.cumsum() - 1
    values = (np.bincount(ties, values.ravel()) / np.bincount(ties))[ties].reshape(values.shape)
    at = np.clip(at, latency[..., :1], latency[..., -1:])
    below = _count_up_to(latency, at) - 1
    (x0, y0), (x1, y1) = (
        [np.take_along_axis(each, index, axis=-1) for each in (latency, values)]
        for index in (below, np.minimum(below + 1, latency.shape[-1] - 1))
    )
    return np.where(at == x0, y0, y0 + (y1 - y0) * (at - x0) / np.where(x1 > x0, x1 - x0, 1))


def _count_up_to(points: Array, at: Array) -> NDArray[np.intp]:
    """NumPy's `searchsorted`, which takes only one curve at a time."""
    order = np.concatenate([points, at], axis=-1).argsort(axis=-1, kind="stable")
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, (order < points.shape[-1]).cumsum(axis=-1), axis=-1)
    return counts[..., points.shape[-1] :]


def shared_range(first: Array, second: Array) -> tuple[Array, Array]:
    """The latencies that both curves cover. If they share none, the start is above the end."""
    return (
        np.maximum(first.min(axis=-1), second.min(axis=-1)),
        np.minimum(first.max(axis=-1), second.max(axis=-1)),
    )


def mean_difference(ours: tuple[Array, Array], theirs: tuple[Array, Array]) -> Array:
    """Our values minus theirs, averaged over the shared range. A curve is (latency, values).

    Without a shared range, it is the difference between the two nearest points.
    """
    start, end = (each[..., None] for each in shared_range(ours[0], theirs[0]))
    knots = np.sort(np.concatenate([ours[0], theirs[0]], axis=-1).clip(start, end), axis=-1)
    gaps = interpolate(*ours, knots) - interpolate(*theirs, knots)
    area = (np.diff(knots) * (gaps[..., 1:] + gaps[..., :-1]) / 2).sum(axis=-1)
    width = (end - start)[..., 0]
    return np.where(width > 0, area / np.where(width > 0, width, 1), gaps[..., 0])
