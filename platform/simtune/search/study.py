"""One study: its trials, which of them are pruned, and its winner."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from simtune.evidence.pareto import pareto_front
from simtune.search.plans import StudyPlan
from simtune.search.points import Params, grid_points
from simtune.search.pruning import below_median, outside_best_third
from simtune.search.selection import Limit, choose, costs
from simtune.store.attempts import Point
from simtune.store.files import digest
from simtune.store.records import PruningDecision, State, TrialRecord
from simtune.sweep.load import Model, Sweep
from simtune.sweep.schema import MOST_TRIALS
from simtune.sweep.tree import flatten

_REPEATS_BEFORE_RANDOM, _REPEATS_BEFORE_END = 10, 200
_TRIALS_FOR_GP = 50
"""It needs fewer trials than TPE, but its time for a suggestion grows with their cube."""
_BESIDE_THE_SEARCH = ("metrics", "primary", "headline", "margins")


@dataclass(eq=False)
class Trial:
    number: int
    record: TrialRecord
    params: Params
    model: Model
    outcome: State | None = None
    """None while it is running."""
    error: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """The objectives and constrained metrics once it is done, or as it was pruned."""
    values: list[float] = field(default_factory=list)
    """The objective at each validation that the pruner has seen."""
    feasible: bool = False

    @property
    def curves(self) -> list[str]:
        """For each row that it is scored on, the curve that follows it during the training."""
        return [row.curve or "valid" for row in self.model.graph.rows]

    def at(self, point: Point, metric: str) -> float:
        """NaN if the training has not reported it."""
        return statistics.fmean(point.metrics.get(f"{c}/{metric}", math.nan) for c in self.curves)


class Study:
    def __init__(
        self, plan: StudyPlan, sweep: Sweep, seed: int, save: Callable[[TrialRecord], None]
    ) -> None:
        from simtune.search.optimiser import Optimiser

        self.plan, self.id, self._sweep, self._seed, self._save = (
            plan,
            plan.id(seed),
            sweep,
            seed,
            save,
        )
        self._search, self._objectives = plan.search, sweep.objectives
        self._constraints = sweep.goals.constraints
        self._optimiser = Optimiser(len(self._objectives), plan.space, seed)
        self.limits: dict[str, Limit] | None = None
        """What the constraints come to. No trial ends before they are known."""
        self._unbound: str | None = None
        """Why they cannot be known."""
        if all(bounds.within is None for bounds in self._constraints.values()):
            self.count_from({})
        self.trials: list[Trial] = []
        self._first_with: dict[str, Trial] = {}
        """By the key of a training. The pruner sees each curve once, as that trial's."""
        self.running = 0
        self.tried: set[tuple[str, ...]] = set()
        self.exhausted = False
        self._grid = self.grid_points()
        search = self._search.model_dump(exclude={"trials", "hours", "parallel", "variant"})
        evaluate = flatten(sweep.root.section("evaluate").plain())
        evaluate = {k: v for k, v in evaluate.items() if k.split(".")[0] not in _BESIDE_THE_SEARCH}
        self._basis = digest([flatten(search), list(self._objectives), repr(evaluate)])

    def count_from(self, baseline: Mapping[str, float | None], error: str | None = None) -> None:
        """Give it the validation scores that a constraint `within` refers to."""
        metrics, self.limits = self._sweep.metrics, {}
        for name, bounds in self._constraints.items():
            if bounds.within is not None and baseline.get(name) is None:
                self._unbound = f"the baseline has no {name} to bound the search by"
                self._unbound += f": {error}" if error else "; give the constraint a min or a max"
                return
            self.limits[name] = Limit.of(bounds, metrics[name], baseline.get(name))

    @property
    def asking(self) -> bool:
        """Whether its budget of trials and its space both allow another."""
        budget = self._search.trials or (
            math.inf if self._search.sampler == "grid" else MOST_TRIALS
        )
        return not (self.exhausted or self._unbound) and len(self.trials) < budget

    def adopt(self, record: TrialRecord) -> Trial | None:
        """Take on an earlier trial if today's config and space can give the very same model."""
        known = record.settings | record.params
        if self.asking and self._may_share(record) and record.seed in (None, self._seed):
            model = self.new_model(known)
            if model and model.graph.model.key == record.model_key:
                return self._begin(record, {d.key: known[d.key] for d in self.plan.space}, model)
        return None

    def _may_share(self, record: TrialRecord) -> bool:
        """Overrides are for one command, so their trials count only in the very same search."""
        counted = self._search.trials is not None or self._search.sampler == "grid"
        return record.run in ("", self._sweep.run) or (counted and record.search == self._basis)

    def ask(self, previous: int | None) -> Trial | None:
        """Start a trial that differs from all others, or find that the space has none left.

        `previous` is the number of the sweep's latest trial record.
        """
        for params in self._suggestions():
            if model := self.new_model(params):
                record = TrialRecord(
                    sequence=0 if previous is None else previous + 1,
                    previous=previous,
                    study=self.id,
                    run=self._sweep.run,
                    search=self._basis,
                    seed=self._seed,
                    params=dict(params),
                    settings=flatten(model.settings),
                    model_key=model.graph.model.key,
                )
                self._save(record)
                return self._begin(record, params, model)
        self.exhausted = True
        return None

    def new_model(self, params: Params) -> Model | None:
        """None for a repeat, a point outside the space, or values that the recipe refuses."""
        model = self.plan.trial_at(self._sweep, params, self._seed)
        return None if model is None or model.graph.identity in self.tried else model

    def grid_points(self) -> Iterator[Params]:
        timed = self._search.hours or self._sweep.file.budget
        return grid_points(self.plan.space, None if timed else self._search.trials or 10**9)

    def _suggestions(self) -> Iterator[Params]:
        number, sampler = len(self.trials), self._search.sampler
        for point in self.plan.start:
            if not any(point.items() <= trial.params.items() for trial in self.trials):
                tries = 1 if len(point) == len(self.plan.space) else _REPEATS_BEFORE_END
                for attempt in range(tries):
                    yield {**self._optimiser.suggest("random", number, attempt), **point}
        if sampler == "grid":
            yield from iter(lambda: next(self._grid, None), None)  # which leaves it open
            return
        if sampler == "auto":
            sampler = "gp" if number < _TRIALS_FOR_GP else "tpe"
        informed = any(trial.outcome == "done" for trial in self.trials)
        for attempt in range(_REPEATS_BEFORE_END):
            chosen = sampler if informed and attempt < _REPEATS_BEFORE_RANDOM else "random"
            params = self._optimiser.suggest(chosen, number, attempt)
            if chosen != "tpe" or not self._likely_to_diverge(params):
                yield params

    def _likely_to_diverge(self, params: Params) -> bool:
        """Whether the nearest trial has. TPE samples round its best, also across such an edge."""
        ended = [trial for trial in self.trials if trial.outcome in ("done", "diverged")]
        if all(trial.outcome == "done" for trial in ended):
            return False

        def distance(trial: Trial) -> float:
            return math.hypot(
                *(d.distance(params[d.key], trial.params[d.key]) for d in self.plan.space)
            )

        return min(ended, key=distance).outcome == "diverged"

    def _begin(self, record: TrialRecord, params: Params, model: Model) -> Trial:
        self._optimiser.begin(params)
        self.trials.append(trial := Trial(len(self.trials), record, params, model))
        self.tried.add(model.graph.identity)
        self._first_with.setdefault(record.model_key, trial)
        self.running += 1
        return trial

    def tell(self, trial: Trial, state: State, scores: Mapping[str, float | None]) -> None:
        """End a trial. One that is done without the scores that it needs has diverged."""
        assert self.limits is not None
        if state == "done":
            needed = dict.fromkeys([*self._objectives, *self._constraints])
            trial.scores = {name: s for name in needed if (s := scores[name]) is not None}
            state = "done" if len(trial.scores) == len(needed) else "diverged"
        excess = {
            name: limit.excess(trial.scores[name]) if name in trial.scores else math.inf
            for name, limit in self.limits.items()
        }
        if state == "failed":  # the next run tries it again
            self._optimiser.forget(trial.number)
        else:
            own = costs(trial.scores, self._objectives) if state == "done" else None
            self._optimiser.tell(trial.number, own, excess)
        within = not self._unbound and all(each <= 0 for each in excess.values())
        trial.outcome, trial.feasible = state, state == "done" and within
        self.running -= 1

    def should_prune(
        self, trial: Trial, curve: Callable[[], list[Point]], trained: bool, set_aside: list[str]
    ) -> bool:
        """Show the pruner the new part of a training's curve. A recorded decision is replayed.

        It stands until `--rerun` has `set_aside` other attempts that the training rests on.
        """
        parts: list[object] = [self._search.pruner, self._objectives, set_aside]
        parts += [repr(self.limits)] if self.limits else []
        parts += (
            [trial.curves] if self._search.latency is not None and trial.curves != ["valid"] else []
        )
        if (basis := digest(parts)) not in trial.record.pruning:
            trial = self._first_with[trial.record.model_key]
        if trial.outcome:
            return trial.outcome == "pruned"
        if (decision := trial.record.pruning.get(basis)) is None:
            decision = self._follow(trial, curve())
            if decision.pruned or trained:
                trial.record.pruning[basis] = decision
                self._save(trial.record)
        trial.values, trial.scores = list(decision.values), dict(decision.constrained)
        return decision.pruned

    def _follow(self, trial: Trial, curve: list[Point]) -> PruningDecision:
        """Trials are compared at their n-th validation, so their lengths may differ."""
        objective, values = next(iter(self._objectives)), list(trial.values)
        names = {f"{name}/{objective}" for name in ("valid", *trial.curves)}
        for point in [p for p in curve if not names.isdisjoint(p.metrics)][len(values) :]:
            values.append(trial.at(point, objective))
            # At the last step nothing is left to save, and the real score is the better judge.
            if point.step < point.total and math.isfinite(values[-1]) and self._lags(trial, values):
                seen = {name: trial.at(point, name) for name in self._constraints}
                known = {name: value for name, value in seen.items() if math.isfinite(value)}
                return PruningDecision(pruned=True, values=values, constrained=known)
        return PruningDecision(pruned=False, values=values)

    def _lags(self, trial: Trial, values: list[float]) -> bool:
        """Only a trial that could win sets a bar. Under constraints, that shows once it is done."""
        sign = -1 if next(iter(self._objectives.values())) == "max" else 1
        own, curves = [sign * value for value in values], {}
        for other in self.trials:
            if other is not trial and other.values:
                curves[other] = [sign * value for value in other.values]
        finished = [curve for other, curve in curves.items() if other.feasible]
        if self._search.pruner == "median":
            return below_median(own, finished)
        unknown = [curve for other, curve in curves.items() if other.outcome in (None, "pruned")]
        if self._constraints:
            return outside_best_third(own, finished, unknown)
        return outside_best_third(own, finished + unknown, [])

    @property
    def crashed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome == "failed"]

    def winner(self) -> Trial | None:
        """There is none while a trial that has crashed might still be it."""
        trials = [trial for trial in self.trials if trial.feasible]
        if not trials or self.crashed:
            return None
        return trials[
            choose([t.scores for t in trials], self._objectives, self._sweep.goals.margins)
        ]

    def pareto(self) -> list[Trial]:
        trials = [trial for trial in self.trials if trial.feasible]
        front = pareto_front([costs(trial.scores, self._objectives) for trial in trials])
        return [trials[index] for index in sorted(front)]

    def warnings(self) -> Iterator[str]:
        followed = any(math.isfinite(value) for trial in self.trials for value in trial.values)
        done = any(trial.outcome == "done" for trial in self.trials)
        if self._search.pruner != "none" and done and not followed:
            name = self.plan.cells[0].name
            yield f"{name}: nothing can be pruned, as trainings do not report the objective"

    def why_no_winner(self) -> str:
        if crashed := self.crashed:
            return (
                f"its search is unfinished, since {len(crashed)} of {len(self.trials)} trials "
                "failed; the next run tries them again, unless you leave their values out of "
                f"search.space. The first was {crashed[0].error}"
            )
        if self._unbound:
            return self._unbound
        if any(trial.outcome == "done" for trial in self.trials):
            limits = ", ".join(self._constraints)
            return f"no trial met the constraints on {limits}; relax them, or allow more trials"
        if not self.trials:
            return "the recipe refuses every suggestion; change search.space"
        errors = (trial.error for trial in self.trials)
        return f"no trial finished: {next(filter(None, errors), 'none had a defined objective')}"
