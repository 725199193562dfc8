"""The Pareto front."""

from collections.abc import Sequence


def pareto_front(costs: Sequence[Sequence[float]]) -> set[int]:
    """The indices of the points that no other matches everywhere and beats somewhere.

    Lower is better on every axis.
    """
    front: list[int] = []
    # In this order, a point can only be dominated by one that is already on the front.
    for index in sorted(range(len(costs)), key=lambda i: tuple(costs[i])):
        if not any(_dominates(costs[other], costs[index]) for other in front):
            front.append(index)
    return set(front)


def _dominates(first: Sequence[float], second: Sequence[float]) -> bool:
    pairs = list(zip(first, second, strict=True))
    return all(a <= b for a, b in pairs) and any(a < b for a, b in pairs)
