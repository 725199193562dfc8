"""A sweep's searches as Optuna studies, with the names and values that the sweep file uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from simtune.stored import SweepRecord
from simtune_dashboards.tables import describe_value

_STATES = {"done": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def space_of(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """The dimensions of `search.space` by dotted key."""
    for name, written in section.items():
        if all(isinstance(child, Mapping) for child in written.values()):
            yield from space_of(written, f"{prefix}{name}.")
        else:
            yield prefix + name, written


def optuna_studies(record: SweepRecord, storage: Any = None) -> dict[str, optuna.Study]:
    """By cell. A subset is a switch for each item. Trials that are still running are left out."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = dict(space_of((record.sweep.get("search") or {}).get("space") or {}))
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
        encoded = [
            each for key, value in trial.params.items() for each in _encode(key, value, space[key])
        ]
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
    key: str, value: Any, written: Mapping[str, Any]
) -> Sequence[tuple[str, Any, BaseDistribution]]:
    if items := written.get("subset"):
        switch = CategoricalDistribution([False, True])
        return [(f"{key}: {describe_value(item)}", item in value, switch) for item in items]
    if values := written.get("values"):
        plain = [
            v if isinstance(v, str | int | float | None) else describe_value(v) for v in values
        ]
        return [(key, plain[values.index(value)], CategoricalDistribution(plain))]
    low, high = (float(written[end]) for end in ("low", "high"))
    return [(key, value, FloatDistribution(low, high, log=bool(written.get("log"))))]
