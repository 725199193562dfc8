"""What a scheduler has still to build, with stand-ins for what open searches will suggest."""

import collections
import functools
import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from simtune.errors import InputError
from simtune.scheduling.queue import Entry
from simtune.scheduling.scheduler import CellRun, Scheduler
from simtune.search.study import Study
from simtune.sweep.load import Model

_MISSES_BEFORE_END = 200


@dataclass(frozen=True)
class Work:
    entries: list[Entry]
    evaluations: int
    """Rows: a model on a split at a latency."""

    @property
    def trainings(self) -> int:
        return sum(entry.task.stage.training for entry in self.entries)

    @property
    def kinds(self) -> dict[str, int]:
        return dict(collections.Counter(entry.task.stage.kind for entry in self.entries))


class Forecast:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._drawn = functools.cache(lambda study: (self._draw(study), len(study.trials)))

    def summary(self) -> dict[str, Any]:
        """What `simtune plan` prints."""
        scheduler, work = self._scheduler, self.remaining()
        return {
            "name": scheduler.sweep.name,
            "trainings": work.trainings,
            "evaluations": work.evaluations,
            "estimate": any(cell.searching for cell in scheduler.cells),
            "stages": work.kinds,
            "data": scheduler.sweep.data_summary(),
            "studies": [
                {
                    "cells": [cell.name for cell in study.plan.cells],
                    "space": [dimension.key for dimension in study.plan.space],
                    "trials_done": len(study.trials) - study.running,
                    "trials_to_run": len(self.trials(study)) if study.running else 0,
                }
                for study in scheduler.studies
            ],
            "cells": [
                {
                    "name": cell.plan.cell.name,
                    "inherits": [dimension.key for dimension in cell.plan.inherits],
                    "seeds": len(scheduler.sweep.file.seeds),
                    "seeds_done": sum(final.state == "done" for final in cell.finals),
                }
                for cell in scheduler.cells
            ],
            "warnings": scheduler.layout.warnings,
        }

    def remaining(self) -> Work:
        """Each stage counts once, however many models share it."""
        cells = self._scheduler.cells
        studies = dict.fromkeys(cell.study for cell in cells if cell.study and cell.searching)
        models = [model for study in studies for model in self.trials(study)]
        return self.work(models + [model for cell in cells for model in self.finals(cell)])

    def work(self, models: Iterable[Model]) -> Work:
        states = self._scheduler.states
        entries: dict[Entry, None] = {}
        rows = set()
        for model in models:
            tasks = (t for task in model.graph.tasks for t in task.walk())
            entries |= {
                e: None for e in map(states.entry, tasks) if e.state in ("waiting", "running")
            }
            for row in model.graph.rows:
                if any(states.entry(task) in entries for task in row.scores):
                    rows.add(tuple(task.key for task in row.scores))
        pending = list(entries)
        while pending:  # a model that `gc` has freed is trained again if something needs it
            freed = [e for e in pending.pop().inputs.values() if e not in entries]
            pending += (freed := [e for e in freed if states.lacks_files(e)])
            entries |= dict.fromkeys(freed)
        return Work(list(entries), len(rows))

    def trials(self, study: Study) -> list[Model]:
        """Its running trials, and a stand-in for each that it has yet to ask for."""
        running = [trial.model for trial in study.trials if trial.outcome is None]
        stand_ins, trials_then = self._drawn(study)
        return running + (stand_ins[len(study.trials) - trials_then :] if study.asking else [])

    def finals(self, cell: CellRun) -> list[Model]:
        if not cell.searching:
            return [final.model for final in cell.finals]
        assert cell.study
        running = [t for t in cell.study.trials if t.outcome is None]
        # A new trial is taken to win. If all are only being scored again, an earlier winner is.
        trainings = (self._scheduler.trials[trial].training for trial in running)
        rescoring = not cell.study.asking and all(entry.state == "done" for entry in trainings)
        try:
            options = [
                cell.plan.finals(self._scheduler.sweep, trial.params)[1]
                for trial in (running if rescoring else running[:1])
            ]
        except InputError:
            return []
        return min(options, key=lambda models: len(self.work(models).entries), default=[])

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
