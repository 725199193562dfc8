"""What a scheduler has still to build, with stand-ins for what open searches will suggest."""

import functools
import itertools
import random
from collections.abc import Iterator
from typing import Any

from simtune.errors import InputError
from simtune.scheduling.cell_run import CellRun
from simtune.scheduling.scheduler import Scheduler
from simtune.scheduling.work import Work, work_for
from simtune.search.plans import CellPlan
from simtune.search.study import Study
from simtune.sweep.load import Model

_MISSES_BEFORE_END = 200


class Forecast:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._drawn = functools.cache(lambda study: (self._draw(study), len(study.trials)))
        self.stored_curve = functools.cache(scheduler.states.curve)
        """Up to the checkpoint that a stage would go on from. The store is asked only once."""

    def summary(self) -> dict[str, Any]:
        """What `simtune plan` prints."""
        scheduler, work, most = self.scheduler, self.remaining(), self.remaining(most=True)
        return {
            "name": scheduler.sweep.name,
            "trainings": work.trainings,
            "evaluations": work.evaluations,
            "most_trainings": most.trainings,
            "most_evaluations": most.evaluations,
            "estimate": any(cell.searching for cell in scheduler.cells),
            "stages": work.kinds,
            "data": scheduler.sweep.data_summary(),
            "studies": [
                {
                    "cells": [cell.name for cell in study.plan.cells],
                    "space": [dimension.key for dimension in study.plan.space],
                    "constraints": list(self._constraints(study)),
                    "trials_done": len(study.trials) - study.running,
                    "trials_to_run": len(self.trials(study)) if study.running else 0,
                }
                for study in scheduler.searches.studies.values()
            ],
            "cells": [
                {
                    "name": cell.plan.cell.name,
                    "inherits": [dimension.key for dimension in cell.plan.inherits],
                    "seeds": len(self._seeds(cell, most=False)),
                    "most_seeds": len(self._seeds(cell, most=True)),
                    "seeds_done": sum(final.state == "done" for final in cell.finals),
                }
                for cell in scheduler.cells
            ],
            "budget_hours_left": scheduler.budget and max(0, scheduler.budget.left / 3600),
            "warnings": [*scheduler.layout.warnings, *scheduler.warnings],
        }

    def _constraints(self, study: Study) -> Iterator[str]:
        goals = self.scheduler.sweep.goals
        for name, bounds in goals.constraints.items():
            label = goals.metrics[name].label
            for side, limit in (("least", bounds.min), ("most", bounds.max)):
                yield from () if limit is None else [f"{label} at {side} {limit:g}"]
            if bounds.within is not None:
                baseline = self.scheduler.layout.references[study.plan].cell.name
                sought = goals.metrics[next(iter(goals.objectives))]
                why = f" (added for {sought.label}: {sought.pitfall})" * (name == goals.guard)
                yield f"{label} at most {bounds.within:g} worse than that of {baseline}{why}"

    def remaining(self, most: bool = False) -> Work:
        """At the least, or with `most` if every open comparison takes all the seeds."""
        return work_for(self.scheduler.states, self.models(most))

    def models(self, most: bool = False) -> list[Model]:
        """The open trials, the searches' baselines and the finals."""
        scheduler = self.scheduler
        trials = (model for study in scheduler.searches.open for model in self.trials(study))
        finals = (model for cell in scheduler.cells for model in self.finals(cell, most))
        return [*trials, *self.baselines(), *finals]

    def baselines(self) -> list[Model]:
        """Those that constraints count from."""
        scheduler, searches, models = self.scheduler, self.scheduler.searches, []
        for plan, baseline in scheduler.layout.references.items():
            if (study := searches.studies[plan]) in searches.references:
                models.append(searches.references[study].model)
            elif study in searches.open:
                alone = CellPlan(baseline.cell)
                models.append(alone.as_reference(scheduler.sweep, {}, scheduler.seeds.search))
        return models

    def _seeds(self, cell: CellRun, most: bool) -> tuple[int, ...]:
        seeds, looks = self.scheduler.seeds, self.scheduler.looks
        more = most and cell.plan.cell.name in looks.growing
        return seeds.finals if more else seeds.finals[: len(cell.finals) or seeds.fewest]

    def trials(self, study: Study) -> list[Model]:
        """Its running trials, and a stand-in for each that it has yet to ask for."""
        running = [trial.model for trial in study.trials if trial.outcome is None]
        stand_ins, trials_then = self._drawn(study)
        return running + (stand_ins[len(study.trials) - trials_then :] if study.asking else [])

    def finals(self, cell: CellRun, most: bool = False) -> list[Model]:
        sweep, states, seeds = (
            self.scheduler.sweep,
            self.scheduler.states,
            self._seeds(cell, most),
        )
        if not cell.searching:
            further = seeds[len(cell.finals) :] if cell.finals else ()
            added = cell.plan.finals(sweep, cell.winner, further) if further else []
            return [final.model for final in cell.finals] + added
        assert cell.study
        running = [t for t in cell.study.trials if t.outcome is None]
        # A new trial is taken to win. If all are only being scored again, an earlier winner is.
        trainings = (self.scheduler.searches.trials[trial].training for trial in running)
        complete = len(self.trials(cell.study)) == len(running)
        rescoring = complete and all(entry.state == "done" for entry in trainings)
        try:
            options = [
                cell.plan.finals(sweep, trial.params, seeds)
                for trial in (running if rescoring else running[:1])
            ]
        except InputError:
            return []
        return min(options, key=lambda models: len(work_for(states, models).entries), default=[])

    def _draw(self, study: Study) -> list[Model]:
        search = study.plan.search
        grid = search.sampler == "grid"
        if search.trials is None and not grid:
            return []
        rng = random.Random(0)
        draws = ({d.key: d.sample(rng) for d in study.plan.space} for _ in itertools.count())
        found: dict[object, Model] = {}
        misses = 0
        for params in study.grid_points() if grid else draws:
            full = search.trials is not None and len(study.trials) + len(found) >= search.trials
            if full or (misses >= _MISSES_BEFORE_END and not grid):
                break
            model = study.new_model(params)
            if model and model.graph.identity not in found:
                found[model.graph.identity], misses = model, 0
            else:
                misses += 1
        return list(found.values())
