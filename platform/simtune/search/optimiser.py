"""An in-memory Optuna study over a sweep's space. It is rebuilt from the store on every run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions, pruners, samplers
from optuna.trial import TrialState

from simtune.store.files import digest
from simtune.sweep.schema import Search
from simtune.sweep.space import Dimension, Range, Subset, Values

_STARTUP_TRIALS = 5
_TRIALS_BEFORE_PRUNING = 3


class Optimiser:
    """Optuna sees a subset as one switch an item, and listed values by their index."""

    def __init__(
        self, search: Search, objectives: Mapping[str, str], space: Sequence[Dimension], seed: int
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._search, self._objectives, self._space, self._seed = search, objectives, space, seed
        self._distributions = {k: v for d in space for k, v in _distributions(d).items()}
        self._trials: list[optuna.Trial] = []
        self._study = optuna.create_study(
            directions=["maximize" if way == "max" else "minimize" for way in objectives.values()]
        )

    def suggest(self, number: int, attempt: int, at_random: bool) -> dict[str, Any]:
        """The same finished trials and arguments always give the same suggestion."""
        seed = int(digest([self._seed, number, attempt])[:8], 16)
        if at_random or self._search.sampler == "random":
            self._study.sampler = samplers.RandomSampler(seed)
        else:
            self._study.sampler = samplers.TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=seed)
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

    def tell(self, number: int, state: str, scores: Mapping[str, float]) -> None:
        trial = self._trials[number]
        if state == "done":
            for name, bounds in self._search.constraints.items():
                trial.set_constraint(name, bounds.excess(scores[name]))
            self._study.tell(trial, [scores[name] for name in self._objectives])
        else:
            self._study.tell(trial, state=TrialState["PRUNED" if state == "pruned" else "FAIL"])

    def should_prune(self, number: int, validation: int, value: float, silent: int) -> bool:
        """Trials are compared at their n-th validation, so their lengths may differ.

        `silent` finished trials reported no curve, and must not make the median start earlier.
        """
        self._study.pruner = (
            pruners.MedianPruner(n_startup_trials=_TRIALS_BEFORE_PRUNING + silent)
            if self._search.pruner == "median"
            else pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        )
        (trial := self._trials[number]).report(value, validation)
        return math.isfinite(value) and trial.should_prune()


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
