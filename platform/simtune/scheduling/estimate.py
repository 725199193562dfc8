"""The time that a sweep still needs. `plan`, `status` and a run's display all show this one."""

from collections.abc import Iterable, Sequence

from simtune.scheduling.forecast import Forecast
from simtune.scheduling.makespan import Span, makespan
from simtune.scheduling.queue import Entry
from simtune.scheduling.scheduler import Scheduler
from simtune.scheduling.work import work_for
from simtune.search.study import Study
from simtune.sweep.load import Model

_SECONDS_OF_A_SMALL_STAGE = 1.0
_PRUNED = {"median": (3, 0.6), "successive_halving": (1, 0.45)}
"""By pruner: how many trials run whole, and the share of its work that a later one does."""
_SEARCH, _FINAL, _EXTRA_TRIAL = 0, 2, 4
"""Ranks, as in the queue. Only an idle worker asks for an extra trial."""


def seconds_left(forecast: Forecast, slots: int, most: bool = False) -> float | None:
    """None while nothing tells how long some training takes. `most` is as for `remaining`."""
    scheduler, entries = forecast.scheduler, forecast.remaining(most).entries
    timings = scheduler.timings.of(entries, scheduler.states.running.values())
    if any(entry.task.stage.training and entry not in timings for entry in entries):
        return None
    seconds = dict.fromkeys(entries, _SECONDS_OF_A_SMALL_STAGE)
    for entry, timing in timings.items():
        seconds[entry] = timing.once + timing.step * entry.task.stage.cost.steps
        if curve := entry.curve or (entry.task.stage.training and forecast.stored_curve(entry)):
            step, total = curve[-1].step, max(1, curve[-1].total)
            seconds[entry] = (entry.pace or seconds[entry] / total) * (total - step)
    order = _Order(forecast, seconds)
    order.add_sweep(most)
    return _within_hours(scheduler, makespan(order.spans, slots))


class _Order:
    """The stages that are left, each with all that it must wait for."""

    def __init__(self, forecast: Forecast, seconds: dict[Entry, float]) -> None:
        self._forecast, self._scheduler, self._seconds = forecast, forecast.scheduler, seconds
        self._of: dict[Entry, Span] = {}
        self.spans: list[Span] = []

    def add_sweep(self, most: bool) -> None:
        forecast, cells = self._forecast, self._scheduler.cells
        self._add(forecast.baselines(), _SEARCH)
        self._add((m for c in cells if not c.searching for m in forecast.finals(c)), _FINAL)
        searched = {study: self._add_trials(study) for study in self._scheduler.searches.open}
        for cell in cells:
            if cell.study in searched:
                self._add(forecast.finals(cell), _FINAL, searched[cell.study])
        if most:  # seeds are added only once all else has ended
            further = (model for cell in cells for model in forecast.finals(cell, most))
            self._add(further, _FINAL, [self._end_of(self.spans)])

    def _add_trials(self, study: Study) -> list[Span]:
        search, ends = study.plan.search, list[Span]()
        whole, share = _PRUNED.get(search.pruner, (0, 1))
        ended, limit = len(study.trials) - study.running, search.parallel
        for index, model in enumerate(self._forecast.trials(study)):
            rank = _SEARCH if limit or index < study.running else _EXTRA_TRIAL
            after = [ends[index - limit]] if limit and index >= limit else []
            ends.append(self._add([model], rank, after, 1 if ended + index < whole else share))
        return [self._end_of(ends)]

    def _add(
        self, models: Iterable[Model], rank: int, after: Sequence[Span] = (), share: float = 1
    ) -> Span:
        """Gives their end. A stage that several models share waits only as its first does."""
        entries, sweep = work_for(self._scheduler.states, models).entries, self._scheduler.sweep
        new = {
            entry: Span(share * self._seconds[entry]) for entry in entries if entry not in self._of
        }
        self._of |= new
        self.spans += new.values()
        for entry, span in new.items():
            stage = entry.task.stage
            if entry.state == "running":
                span.rank = -1
            else:
                span.rank = rank + stage.training
                span.after = [
                    *after,
                    *(self._of[e] for e in entry.inputs.values() if e in self._of),
                ]
            if sweep.training_need.gpu and not sweep.file.resources.of(stage).gpu:
                span.rank = None  # it runs beside the trainings
        return self._end_of(self._of[entry] for entry in entries)

    def _end_of(self, spans: Iterable[Span]) -> Span:
        self.spans.append(end := Span(after=list(spans)))
        return end


def _within_hours(scheduler: Scheduler, seconds: float) -> float:
    """A search without a number of trials uses all its hours, or all of the budget."""
    search, budget = scheduler.sweep.file.search, scheduler.budget
    if not (search and any(cell.searching for cell in scheduler.cells)):
        return seconds
    if search.hours and not search.trials:
        seconds += max(0, search.hours * 3600 - scheduler.search_seconds)
    if budget and not budget.too_small:
        bounded = search.trials or search.hours or search.sampler == "grid"
        return max(0, min(seconds, budget.left) if bounded else budget.left)
    return seconds
