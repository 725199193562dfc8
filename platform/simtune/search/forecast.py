"""What a campaign has still to build, with stand-ins for what open searches will suggest."""

import collections
import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass

from simtune.errors import InputError
from simtune.search.board import Entry
from simtune.search.campaign import Campaign, CellRun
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
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._stand_ins: dict[Study, list[Model]] = {}
        self._trials_then: dict[Study, int] = {}

    def remaining(self) -> Work:
        """Each stage counts once, however many models share it."""
        cells = self._campaign.cells
        studies = dict.fromkeys(cell.study for cell in cells if cell.study and cell.searching)
        models = [model for study in studies for model in self.trials(study)]
        return self.work(models + [model for cell in cells for model in self.finals(cell)])

    def work(self, models: Iterable[Model]) -> Work:
        board = self._campaign.board
        entries: dict[Entry, None] = {}
        rows = set()
        for model in models:
            tasks = (t for task in model.graph.tasks for t in task.walk())
            entries |= {
                e: None for e in map(board.entry, tasks) if e.state in ("waiting", "running")
            }
            for row in model.graph.rows:
                if any(board.entry(task) in entries for task in row.scores):
                    rows.add(tuple(task.key for task in row.scores))
        pending = list(entries)
        while pending:  # a model that `gc` has freed is trained again if something needs it
            freed = [e for e in pending.pop().inputs.values() if e not in entries]
            pending += (freed := [e for e in freed if board.lacks_files(e)])
            entries |= dict.fromkeys(freed)
        return Work(list(entries), len(rows))

    def trials(self, study: Study) -> list[Model]:
        """Its running trials, and a stand-in for each that it has yet to ask for."""
        running = [trial.candidate.model for trial in study.trials if trial.outcome is None]
        return running + self._unasked(study)

    def finals(self, cell: CellRun) -> list[Model]:
        if not cell.searching:
            return [final.model for final in cell.finals]
        assert cell.study
        running = [t.candidate for t in cell.study.trials if t.outcome is None]
        # A new trial is taken to win. If all are only being scored again, an earlier winner is.
        rescoring = not cell.study.asking and all(c.training.state == "done" for c in running)
        try:
            options = [
                cell.plan.finals(self._campaign.sweep, candidate.params)[1]
                for candidate in (running if rescoring else running[:1])
            ]
        except InputError:
            return []
        return min(options, key=lambda models: len(self.work(models).entries), default=[])

    def _unasked(self, study: Study) -> list[Model]:
        if study not in self._stand_ins:
            self._stand_ins[study], self._trials_then[study] = self._draw(study), len(study.trials)
        asked_since = len(study.trials) - self._trials_then[study]
        return self._stand_ins[study][asked_since:] if study.asking else []

    def _draw(self, study: Study) -> list[Model]:
        search = self._campaign.sweep.file.search
        assert search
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
