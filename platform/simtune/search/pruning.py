"""The rules that stop a trial early. A curve holds a cost for each validation; lower is better.

They are Optuna's, but Optuna's own take every trial as a rival. One that breaks a constraint would
then set a bar that no feasible trial reaches.
"""

import math
import statistics
from collections.abc import Sequence

Curve = Sequence[float]
_TRIALS_BEFORE_MEDIAN, _REDUCTION = 3, 3


def below_median(curve: Curve, finished: Sequence[Curve]) -> bool:
    """Whether at its best so far it is worse than the median of the others at this validation."""
    others = _at(len(curve), finished)
    if len(finished) < _TRIALS_BEFORE_MEDIAN or not others:
        return False
    return min(filter(math.isfinite, curve)) > statistics.median(others)


def outside_best_third(curve: Curve, rivals: Sequence[Curve], others: Sequence[Curve]) -> bool:
    """At validation 1, 3, 9 and so on. The `others` count towards the third, and set no bar."""
    validation = len(curve)
    if validation != _REDUCTION ** round(math.log(validation, _REDUCTION)):
        return False
    values = _at(validation, rivals)
    kept = max(1, (1 + len(values) + len(_at(validation, others))) // _REDUCTION)
    return sum(value < curve[-1] for value in values) >= kept


def _at(validation: int, curves: Sequence[Curve]) -> list[float]:
    values = (curve[validation - 1] for curve in curves if len(curve) >= validation)
    return list(filter(math.isfinite, values))
