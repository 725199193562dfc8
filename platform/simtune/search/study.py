"""One study: its trials, its pruning verdicts, and its winner."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from simtune.errors import InputError
from simtune.evidence.pareto import pareto_front
from simtune.search.board import Board
from simtune.search.candidate import Candidate
from simtune.search.layout import Params, StudyPlan
from simtune.store.files import digest
from simtune.store.records import State, TrialRecord, Verdict
from simtune.sweep.load import Model, Sweep
from simtune.sweep.tree import flatten

if TYPE_CHECKING:
    import optuna

_REPEATS_BEFORE_RANDOM, _REPEATS_BEFORE_END = 5, 200


@dataclass(eq=False)
class Trial:
    study: Study
    number: int
    record: TrialRecord
    candidate: Candidate
    handle: optuna.Trial
    outcome: State | None = None
    """None while it is running."""
    scores: dict[str, float] = field(default_factory=dict)
    """The objectives and constrained metrics, once it is done."""
    values: list[float] = field(default_factory=list)
    """The objective at each validation that the pruner has seen."""


class Study:
    def __init__(
        self, plan: StudyPlan, sweep: Sweep, board: Board, save: Callable[[TrialRecord], None]
    ) -> None:
        from simtune.search.optimiser import Optimiser

        assert sweep.file.search
        self.plan, self._sweep, self._board, self._save = plan, sweep, board, save
        self._search, self._objectives = sweep.file.search, sweep.objectives
        self._optimiser = Optimiser(self._search, self._objectives, plan.space, sweep.file.seeds[0])
        self.trials: list[Trial] = []
        self.pruned: list[Trial] = []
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

    def adopt(self, record: TrialRecord) -> None:
        """Take on an earlier trial if today's config and space can give the very same model."""
        known = record.settings | record.params
        fits = all(d.key in known and d.contains(known[d.key]) for d in self.plan.space)
        if fits and self.asking and self._may_share(record):
            params = {d.key: known[d.key] for d in self.plan.space}
            model = self.new_model(params)
            if model and model.graph.model.key == record.model_key:
                self._begin(record, params, model)

    def _may_share(self, record: TrialRecord) -> bool:
        """Overrides are for one command, so their trials count only in the very same search."""
        counted = self._search.trials is not None or self._search.sampler == "grid"
        return record.run in ("", self._sweep.run) or (counted and record.search == self._basis)

    def ask(self, previous: int | None) -> None:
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
                self._begin(record, params, model)
                return
        self.exhausted = True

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

    def _begin(self, record: TrialRecord, params: Params, model: Model) -> None:
        metrics = tuple(self._sweep.metrics)
        candidate = Candidate(self._board, model, params, metrics, self._search.latency)
        trial = Trial(self, len(self.trials), record, candidate, self._optimiser.begin(params))
        self.trials.append(trial)
        self.tried.add(model.graph.identity)
        self.running += 1
        self._board.want(trial, candidate.entries, urgent=True)
        self.advance(trial)

    def advance(self, trial: Trial) -> None:
        """Take in what has happened to a trial's stages."""
        if trial.outcome:
            return
        state = "pruned" if self._pruned(trial) else trial.candidate.state
        if state in ("waiting", "running"):
            return
        if state == "done":
            scores = trial.candidate.valid_scores()
            needed = dict.fromkeys([*self._objectives, *self._search.constraints])
            trial.scores = {name: s for name in needed if (s := scores[name]) is not None}
            state = "done" if len(trial.scores) == len(needed) else "diverged"
        if state == "done":
            self._optimiser.complete(trial.handle, trial.scores)
        else:
            self._optimiser.abandon(trial.handle, pruned=state == "pruned")
        trial.outcome = state
        if state == "pruned":
            self.pruned.append(trial)
        self.running -= 1
        self._board.release(trial, trial.candidate.entries)

    def _pruned(self, trial: Trial) -> bool:
        """Show the pruner the new part of the curve. A recorded verdict is only replayed."""
        if self._search.pruner == "none":
            return False
        training = trial.candidate.training
        set_aside = self._board.reuse.set_aside(training.task)
        basis = digest([self._search.pruner, self._objectives, set_aside])
        if verdict := trial.record.verdicts.get(basis):
            for value in verdict.values[len(trial.values) :]:
                self._report(trial, value)
            return verdict.pruned
        name = f"valid/{next(iter(self._objectives))}"
        points = [point for point in self._board.curve(training) if name in point.metrics]
        # At the last step there is nothing left to save, and the real score is the better judge.
        pruned = any(
            self._report(trial, point.metrics[name]) and point.step < point.total
            for point in points[len(trial.values) :]
        )
        if pruned or training.state == "done":
            trial.record.verdicts[basis] = Verdict(pruned=pruned, values=trial.values)
            self._save(trial.record)
        return pruned

    def _report(self, trial: Trial, value: float) -> bool:
        trial.values.append(value)
        return self._optimiser.should_prune(trial.handle, len(trial.values), value)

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

    def why_no_winner(self) -> str:
        if any(trial.outcome == "done" for trial in self.trials):
            limits = ", ".join(self._search.constraints)
            return f"no trial met the constraints on {limits}; relax them, or allow more trials"
        if not self.trials:
            return "the recipe refuses every suggestion; change search.space"
        errors = (trial.candidate.error for trial in self.trials)
        return f"no trial finished: {next(filter(None, errors), 'none had a defined objective')}"
