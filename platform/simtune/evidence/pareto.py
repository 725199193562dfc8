"""The Pareto front."""

from collections.abc import Sequence


def pareto_front(costs: Sequence[Sequence[float]]) -> set[int]:
    """The indices of the points that no other matches everywhere and beats somewhere.

    Lower is better on every axis.
    """
    import numpy as np

    front: list[int] = []
    axes = np.empty((len(costs[0]) if costs else 0, len(costs)))
    # In this order, a point can only be dominated by one that is already on the front.
    for index in sorted(range(len(costs)), key=lambda i: tuple(costs[i])):
        point = np.array(costs[index])
        repeated = bool(front) and (axes[:, len(front) - 1] == point).all()
        if repeated or not (axes[:, : len(front)] <= point[:, None]).all(axis=0).any():
            axes[:, len(front)] = point
            front.append(index)
    return set(front)
