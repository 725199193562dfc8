"""One study: its trials, which of them are pruned, and its winner."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from simtune.errors import InputError
from simtune.evidence.pareto import pareto_front
from simtune.search.layout import Params, StudyPlan
from simtune.store.attempts import Point
from simtune.store.files import digest
from simtune.store.records import PruningDecision, State, TrialRecord
from simtune.sweep.load import Model, Sweep
from simtune.sweep.tree import flatten

_REPEATS_BEFORE_RANDOM, _REPEATS_BEFORE_END = 5, 200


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
    """The objectives and constrained metrics, once it is done."""
    values: list[float] = field(default_factory=list)
    """The objective at each validation that the pruner has seen."""


class Study:
    def __init__(self, plan: StudyPlan, sweep: Sweep, save: Callable[[TrialRecord], None]) -> None:
        from simtune.search.optimiser import Optimiser

        self.plan, self._sweep, self._save = plan, sweep, save
        self._search, self._objectives = plan.search, sweep.objectives
        self._optimiser = Optimiser(self._search, self._objectives, plan.space, sweep.file.seeds[0])
        self.trials: list[Trial] = []
        self._first_with: dict[str, Trial] = {}
        """By the key of a training. The pruner sees each curve once, as that trial's."""
        self._silent = 0
        self.running = 0
        self.tried: set[tuple[str, ...]] = set()
        self.exhausted = False
        self._grid = self.grid_points()
        search = self._search.model_dump(exclude={"trials", "hours", "parallel", "variant"})
        evaluate = flatten(sweep.root.section("evaluate").plain())
        evaluate = {key: v for key, v in evaluate.items() if key not in ("metrics", "primary")}
        self._basis = digest([flatten(search), list(self._objectives), repr(evaluate)])

    @property
    def asking(self) -> bool:
        """Whether its budget of trials and its space both allow another."""
        budget = self._search.trials
        return not self.exhausted and (budget is None or len(self.trials) < budget)

    def adopt(self, record: TrialRecord) -> Trial | None:
        """Take on an earlier trial if today's config and space can give the very same model."""
        known = record.settings | record.params
        fits = all(d.key in known and d.contains(known[d.key]) for d in self.plan.space)
        if fits and self.asking and self._may_share(record):
            params = {d.key: known[d.key] for d in self.plan.space}
            model = self.new_model(params)
            if model and model.graph.model.key == record.model_key:
                return self._begin(record, params, model)
        return None

    def _may_share(self, record: TrialRecord) -> bool:
        """Overrides are for one command, so their trials count only in the very same search."""
        counted = self._search.trials is not None or self._search.sampler == "grid"
        return record.run in ("", self._sweep.run) or (counted and record.search == self._basis)

    def ask(self, previous: int | None) -> Trial | None:
        """Start a trial that differs from all others, or find that the space has none left.

        `previous` is the number of the sweep's latest trial record.
        """
        for params in self._grid if self._search.sampler == "grid" else self._suggestions():
            if model := self.new_model(params):
                record = TrialRecord(
                    sequence=0 if previous is None else previous + 1,
                    previous=previous,
                    study=self.plan.id,
                    run=self._sweep.run,
                    search=self._basis,
                    params=dict(params),
                    settings=flatten(model.settings),
                    model_key=model.graph.model.key,
                )
                self._save(record)
                return self._begin(record, params, model)
        self.exhausted = True
        return None

    def new_model(self, params: Params) -> Model | None:
        """None for a repeat, an empty subset, or values that the recipe refuses together."""
        if not all(d.contains(params[d.key]) for d in self.plan.space):
            return None
        try:
            model = self.plan.trial(self._sweep, params)
        except InputError:
            return None
        return None if model.graph.identity in self.tried else model

    def grid_points(self) -> Iterator[Params]:
        keys = [dimension.key for dimension in self.plan.space]
        for values in itertools.product(*(d.all_values() or () for d in self.plan.space)):
            yield dict(zip(keys, values, strict=True))

    def _suggestions(self) -> Iterable[Params]:
        for attempt in range(_REPEATS_BEFORE_END):
            at_random = attempt >= _REPEATS_BEFORE_RANDOM
            yield self._optimiser.suggest(len(self.trials), attempt, at_random)

    def _begin(self, record: TrialRecord, params: Params, model: Model) -> Trial:
        self._optimiser.begin(params)
        self.trials.append(trial := Trial(len(self.trials), record, params, model))
        self.tried.add(model.graph.identity)
        self._first_with.setdefault(record.model_key, trial)
        self.running += 1
        return trial

    def tell(self, trial: Trial, state: State, scores: Mapping[str, float | None]) -> None:
        """End a trial. One that is done without the scores that it needs has diverged."""
        if state == "done":
            needed = dict.fromkeys([*self._objectives, *self._search.constraints])
            trial.scores = {name: s for name in needed if (s := scores[name]) is not None}
            state = "done" if len(trial.scores) == len(needed) else "diverged"
        self._optimiser.tell(trial.number, state, trial.scores)
        self._silent += state == "done" and not trial.values
        trial.outcome = state
        self.running -= 1

    def should_prune(
        self, trial: Trial, curve: Callable[[], list[Point]], trained: bool, set_aside: list[str]
    ) -> bool:
        """Show the pruner the new part of a training's curve. A recorded decision is replayed.

        It stands until `--rerun` has `set_aside` other attempts that the training rests on.
        """
        basis = digest([self._search.pruner, self._objectives, set_aside])
        if basis not in trial.record.pruning:
            trial = self._first_with[trial.record.model_key]
        if trial.outcome:
            return trial.outcome == "pruned"
        if decision := trial.record.pruning.get(basis):
            for value in decision.values[len(trial.values) :]:
                self._report(trial, value)
            return decision.pruned
        name = f"valid/{next(iter(self._objectives))}"
        points = [point for point in curve() if name in point.metrics]
        # At the last step there is nothing left to save, and the real score is the better judge.
        pruned = any(
            self._report(trial, point.metrics[name]) and point.step < point.total
            for point in points[len(trial.values) :]
        )
        if pruned or trained:
            trial.record.pruning[basis] = PruningDecision(pruned=pruned, values=trial.values)
            self._save(trial.record)
        return pruned

    def _report(self, trial: Trial, value: float) -> bool:
        trial.values.append(value)
        return self._optimiser.should_prune(trial.number, len(trial.values), value, self._silent)

    def feasible(self) -> list[Trial]:
        limits = self._search.constraints.items()
        return [
            trial
            for trial in self.trials
            if trial.outcome == "done" and all(b.excess(trial.scores[n]) <= 0 for n, b in limits)
        ]

    def winner(self) -> Trial | None:
        """The best on the first objective. Ties go to the next, and then to the earlier trial."""
        return min(self.feasible(), key=self._costs, default=None)

    def pareto(self) -> list[Trial]:
        trials = self.feasible()
        return [trials[index] for index in sorted(pareto_front(list(map(self._costs, trials))))]

    def _costs(self, trial: Trial) -> list[float]:
        signs = {"max": -1, "min": 1}
        return [signs[way] * trial.scores[name] for name, way in self._objectives.items()]

    def warnings(self) -> Iterator[str]:
        name = self.plan.cells[0].name
        if failed := [trial for trial in self.trials if trial.outcome == "failed"]:
            yield (
                f"{name}: {len(failed)} of {len(self.trials)} trials failed, and the next run "
                f"tries them again; the first was {failed[0].error}"
            )
        if (
            self._search.pruner != "none"
            and self._silent
            and not any(t.values for t in self.trials)
        ):
            yield f"{name}: nothing can be pruned, as trainings do not report the objective"

    def why_no_winner(self) -> str:
        if any(trial.outcome == "done" for trial in self.trials):
            limits = ", ".join(self._search.constraints)
            return f"no trial met the constraints on {limits}; relax them, or allow more trials"
        if not self.trials:
            return "the recipe refuses every suggestion; change search.space"
        errors = (trial.error for trial in self.trials)
        return f"no trial finished: {next(filter(None, errors), 'none had a defined objective')}"
