"""Which trials keep to a search's constraints, and which of those wins."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from simtune.metric import Metric
from simtune.sweep.schema import Bounds

Scores = Mapping[str, float]
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limit:
    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of(bounds: Bounds, metric: Metric, reference: float | None) -> "Limit":
        """`reference` is the baseline's score, which `within` counts from."""
        lows, highs = [bounds.min], [bounds.max]
        if bounds.within is not None:
            assert reference is not None
            if metric.direction == "max":
                lows.append(reference - bounds.within - _ROUNDING)
            else:
                highs.append(reference + bounds.within + _ROUNDING)
        return Limit(
            max((low for low in lows if low is not None), default=-math.inf),
            min((high for high in highs if high is not None), default=math.inf),
        )

    def excess(self, value: float) -> float:
        """How far outside it a value lies: at most 0 if it is within."""
        return max(self.low - value, value - self.high)


def costs(scores: Scores, objectives: Mapping[str, str]) -> list[float]:
    """The objectives, turned so that lower is better."""
    return [-scores[name] if way == "max" else scores[name] for name, way in objectives.items()]


def choose(
    candidates: Sequence[Scores], objectives: Mapping[str, str], margins: Mapping[str, float]
) -> int:
    """Each objective but the last keeps those within its margin of the best, for the next to judge.

    Ties on the last go to the earlier objectives, and then to the earlier candidate.
    """
    left = {index: costs(scores, objectives) for index, scores in enumerate(candidates)}
    for place, name in enumerate(list(objectives)[:-1]):
        most = min(own[place] for own in left.values()) + margins[name]
        slack = _ROUNDING if margins[name] else 0
        left = {index: own for index, own in left.items() if own[place] <= most + slack}
    return min(left, key=lambda index: (left[index][-1], *left[index]))
