"""An in-memory Optuna study over a sweep's space. It is rebuilt from the store on every run."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from simtune.store.files import digest
from simtune.sweep.space import Dimension, Range, Subset, Values

_STARTUP_TRIALS = 5


class Optimiser:
    """Optuna sees a subset as one switch an item, listed values by their index, and only costs."""

    def __init__(self, objectives: int, space: Sequence[Dimension], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._seed = space, seed
        self._distributions = {k: v for d in space for k, v in _distributions(d).items()}
        self._trials: list[optuna.Trial] = []
        self._study = optuna.create_study(directions=["minimize"] * objectives)

    def suggest(self, sampler: str, number: int, attempt: int) -> dict[str, Any]:
        """The same finished trials and arguments always give the same suggestion."""
        seed = int(digest([self._seed, number, attempt])[:8], 16)
        if sampler == "random":
            self._study.sampler = samplers.RandomSampler(seed)
        else:
            kind = samplers.GPSampler if sampler == "gp" else samplers.TPESampler
            self._study.sampler = kind(n_startup_trials=_STARTUP_TRIALS, seed=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Clip non-finite values")  # `tell` means it to
            trial = self._study.ask(self._distributions)
        # Samplers ignore a failed trial. A suggestion that is taken comes back through `begin`,
        # just as it does when the study is rebuilt.
        self._study.tell(trial, state=TrialState.FAIL)
        return {dimension.key: _decode(dimension, trial.params) for dimension in self._space}

    def begin(self, params: Mapping[str, Any]) -> None:
        """Trials are numbered in the order in which they begin."""
        encoded = {k: v for d in self._space for k, v in _encode(d, params[d.key]).items()}
        self._study.sampler = samplers.RandomSampler(0)  # it draws nothing, and is the quickest
        self._study.enqueue_trial(encoded)
        self._trials.append(self._study.ask(self._distributions))

    def tell(self, number: int, costs: Sequence[float] | None, excess: Mapping[str, float]) -> None:
        """A trial without costs counts as the worst. Told as failed, it would steer nothing."""
        for name, value in excess.items():
            self._trials[number].set_constraint(name, value)
        self._study.tell(self._trials[number], costs or [math.inf] * len(self._study.directions))

    def forget(self, number: int) -> None:
        self._study.tell(self._trials[number], state=TrialState.FAIL)


def _distributions(d: Dimension) -> dict[str, distributions.BaseDistribution]:
    if isinstance(d, Range):
        if d.whole:
            return {d.key: distributions.IntDistribution(int(d.low), int(d.high), d.log)}
        return {d.key: distributions.FloatDistribution(d.low, d.high, d.log)}
    if isinstance(d, Values):
        return {d.key: distributions.CategoricalDistribution(range(len(d.values)))}
    return {name: distributions.CategoricalDistribution([False, True]) for name in _switches(d)}


def _switches(d: Dimension) -> dict[str, Any]:
    assert isinstance(d, Subset)
    return {f"{d.key}[{index}]": item for index, item in enumerate(d.items)}


def _encode(d: Dimension, value: Any) -> dict[str, Any]:
    if isinstance(d, Range):
        return {d.key: value}
    if isinstance(d, Values):
        return {d.key: d.values.index(value)}
    return {name: item in value for name, item in _switches(d).items()}


def _decode(d: Dimension, params: Mapping[str, Any]) -> Any:
    if isinstance(d, Range):
        return params[d.key]
    if isinstance(d, Values):
        return d.values[params[d.key]]
    return [item for name, item in _switches(d).items() if params[name]]
