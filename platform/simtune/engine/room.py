"""How many stages fit on a cluster's nodes at once. No stage can span two."""

import collections
from collections.abc import Iterable, Mapping

from simtune.sweep.resources import Need

_TOKEN_MEMORY = 2**-10  # Ray refuses a request for nothing


class Room:
    """With trainings on GPUs, a stage without one runs beside them, on what they leave over."""

    def __init__(self, nodes: Mapping[str, Need], training: Need, parallel: int | None) -> None:
        self.nodes, self._training, self._parallel = nodes, training, parallel
        fitting = sum(node.holds(training) for node in nodes.values())
        self.slots = parallel or max(1, fitting)
        """How many trainings run at once."""
        self._spare = _left_over(nodes.values(), [training] * min(fitting, self.slots)) or []
        self._has_trainings = fitting > 0

    def is_beside(self, need: Need) -> bool:
        return bool(self._training.gpu) and not need.gpu

    def fits(self, need: Need, running: Iterable[Need]) -> bool:
        """One of each sort always does: Ray then keeps it waiting until a node has room."""
        beside = self.is_beside(need)
        peers = [other for other in running if self.is_beside(other) == beside]
        if beside and self._has_spare(need):
            return not peers or _left_over(self._spare, [*peers, need]) is not None
        if beside or self._parallel:
            return len(peers) < self.slots
        return not peers or _left_over(self.nodes.values(), [*peers, need]) is not None

    def request(self, need: Need) -> Need:
        """What to ask Ray for. If trainings take all CPUs, a stage beside them shares theirs."""
        if self.is_beside(need) and self._has_trainings and not self._has_spare(need):
            return Need(memory=need.memory or _TOKEN_MEMORY)
        return need

    def _has_spare(self, need: Need) -> bool:
        return any(node.holds(need) for node in self._spare)


def _left_over(nodes: Iterable[Need], needs: Iterable[Need]) -> list[Need] | None:
    """The nodes once these are placed on them, the largest first. None if they do not all fit."""
    free, counts = list(nodes), collections.Counter(needs)
    for need in sorted(counts, key=lambda need: (need.gpu, need), reverse=True):
        left = counts[need]
        for index, node in enumerate(free):
            placed = min(left, node.holds(need))
            free[index], left = node.without(need, placed), left - placed
        if left:
            return None
    return free
