"""Compare curves at equal latency. The last axis holds a curve's points, in any order."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def interpolate(latency: Array, values: Array, at: Array) -> Array:
    """Along straight lines between the points. Beyond a curve's ends, it is its nearest point.

    Points of one latency count as their mean.
    """
    same = latency[..., :, None] == latency[..., None, :]
    values = (same * values[..., None, :]).sum(axis=-1) / np.maximum(same.sum(axis=-1), 1)
    order = latency.argsort(axis=-1)
    latency, values = (np.take_along_axis(each, order, axis=-1) for each in (latency, values))
    widths = np.diff(latency)[..., None, :]
    passed = (at[..., None] - latency[..., None, :-1]) / np.where(widths > 0, widths, np.inf)
    rises = passed.clip(0, 1) * np.diff(values)[..., None, :]
    return np.asarray(values[..., :1] + rises.sum(axis=-1))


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
