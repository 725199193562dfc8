"""A sweep's searches as Optuna studies, with the names and values that the sweep file uses."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from simtune.stored import DimensionRecord, SweepRecord
from simtune_dashboards.tables import describe_value

_STATES = {"done": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def optuna_studies(record: SweepRecord, storage: Any = None) -> dict[str, optuna.Study]:
    """By cell. A subset is a switch for each item. Trials that are still running are left out."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    ways: list[Any] = [
        "maximize" if way == "max" else "minimize" for way in record.objectives.values()
    ]
    studies: dict[str, optuna.Study] = {}
    for trial in record.trials:
        if trial.state in ("waiting", "running"):
            continue
        if trial.cell not in studies:
            name = f"{record.name}: {trial.cell}"
            studies[trial.cell] = optuna.create_study(
                storage=storage, study_name=name, directions=ways
            )
        encoded = [e for key, v in trial.params.items() for e in _encode(key, v, record.space[key])]
        scores = {name: value for name, value in trial.valid.items() if value is not None}
        done = trial.state == "done"
        studies[trial.cell].add_trial(
            create_trial(
                state=_STATES.get(trial.state, TrialState.FAIL),
                values=[scores[name] for name in record.objectives] if done else None,
                params={name: value for name, value, _ in encoded},
                distributions={name: distribution for name, _, distribution in encoded},
                user_attrs={"model": trial.id, "feasible": trial.feasible, "winner": trial.winner}
                | scores,
            )
        )
    return studies


def _encode(
    key: str, value: Any, dimension: DimensionRecord
) -> Sequence[tuple[str, Any, BaseDistribution]]:
    if items := dimension.items:
        switch = CategoricalDistribution([False, True])
        return [(f"{key}: {describe_value(item)}", item in value, switch) for item in items]
    if values := dimension.values:
        plain = [
            v if isinstance(v, str | int | float | None) else describe_value(v) for v in values
        ]
        return [(key, plain[values.index(value)], CategoricalDistribution(plain))]
    return [(key, value, FloatDistribution(dimension.low, dimension.high, log=dimension.log))]
