"""`budget.hours`: whether there is time for one more trial, or for the seeds of another look."""

import datetime
import time
from collections.abc import Iterable, Mapping, Sequence

from simtune.errors import InputError
from simtune.scheduling.cell_run import CellRun
from simtune.scheduling.durations import Durations, Planned
from simtune.scheduling.searches import Searches
from simtune.scheduling.states import StageStates
from simtune.scheduling.work import work_for
from simtune.search.study import Study
from simtune.store.records import Ledger
from simtune.sweep.load import Model, Sweep

_NOTICEABLE_OVERRUN = 0.05
_ADDED_SEEDS = "seeds"


class Budget:
    def __init__(
        self,
        sweep: Sweep,
        ledger: Ledger,
        states: StageStates,
        searches: Searches,
        cells: Sequence[CellRun],
    ) -> None:
        assert sweep.file.budget
        self._hours, self._sweep, self._ledger = sweep.file.budget.hours, sweep, ledger
        self._states, self._searches, self._cells = states, searches, cells
        self._durations = Durations(sweep, states)
        self._stand_ins: dict[CellRun, list[Model]] = {}
        self._next_check = 0.0
        self.too_small = False
        """Whether even the finals at the fewest seeds will not fit."""
        self.warnings: list[str] = []

    @property
    def left(self) -> float:
        """In seconds. A run with overrides goes on from the file's, and spends none of that."""
        spent = sum(self._ledger.budget_seconds.get(run, 0) for run in {"", self._sweep.run})
        return 3600 * self._hours - spent

    def spend(self, seconds: float, slots: int) -> None:
        spent, began = self._ledger.budget_seconds, time.monotonic()
        spent[self._sweep.run] = spent.get(self._sweep.run, 0) + seconds
        if not self.too_small and began >= self._next_check:
            if warning := self._shortfall(slots):
                self.too_small = True
                self.warnings.append(warning)
            self._next_check = began + 20 * (time.monotonic() - began)

    def allows_trial(self, study: Study, later: int, slots: int) -> bool:
        """Whether the finals will fit after it, the running trials, and so many `later` ones."""
        searches = self._searches
        runs = [searches.trials[t] for s in searches.open for t in s.trials if t.outcome is None]
        planned = [Planned(run.model) for run in (*runs, *searches.references.values())]
        needed = self._needed([*planned, *self._finals()], slots, cautious=True)
        needed += (1 + later / slots) * self._durations.of_a_trial()
        allowed, search = self._allows(study.id, needed, not study.running), study.plan.search
        if not (allowed or study.running) and (search.trials or search.sampler == "grid"):
            warning = (
                f"{study.plan.cells[0].name}: budget.hours, which all runs of this sweep share, "
                f"ended the search early, at trial {len(study.trials)}; raise it to go on"
            )
            self.warnings += [warning] * (warning not in self.warnings)
        return allowed

    def allows_seeds(self, further: Mapping[CellRun, Sequence[Model]], slots: int) -> bool:
        planned = [Planned(m, cell.plan.cell) for cell, models in further.items() for m in models]
        if not work_for(self._states, (each.model for each in planned)).entries:
            return True
        return self._allows(_ADDED_SEEDS, self._needed(planned, slots, cautious=True), True)

    def _allows(self, part: str, seconds: float, last_word: bool) -> bool:
        """A part stays ended until the budget is raised. Else each run might add a little more."""
        ends, run = self._ledger.out_of_time, self._sweep.run
        if max(ends.get(each, {}).get(part, 0) for each in ("", run)) >= self._hours:
            return False
        if seconds >= self.left and last_word:
            ends.setdefault(run, {})[part] = self._hours
        return seconds < self.left

    def _needed(self, planned: Iterable[Planned], slots: int, cautious: bool) -> float:
        self._durations.watch(self._searches.take_started(), final=False)
        self._durations.watch((final for cell in self._cells for final in cell.finals), final=True)
        return self._durations.needed(planned, slots, cautious)

    def _finals(self) -> Iterable[Planned]:
        """At the fewest seeds. While a cell is searched, its first trial stands for the winner."""
        seeds = self._searches.seeds.finals[: self._sweep.seeds.fewest]
        for cell in self._cells:
            if cell.searching and cell.study and cell.study.trials and cell not in self._stand_ins:
                try:
                    models = cell.plan.finals(self._sweep, cell.study.trials[0].params, seeds)
                except InputError:
                    models = []
                self._stand_ins[cell] = models
            own = [final.model for final in cell.finals[: len(seeds)]]
            models = self._stand_ins.get(cell, []) if cell.searching else own
            yield from (Planned(model, cell.plan.cell) for model in models)

    def _shortfall(self, slots: int) -> str | None:
        needed, seeds = (
            self._needed(self._finals(), slots, cautious=False),
            self._sweep.seeds.fewest,
        )
        if not needed or needed - self.left < _NOTICEABLE_OVERRUN * 3600 * self._hours:
            return None
        more, left = (datetime.timedelta(seconds=round(max(0, s))) for s in (needed, self.left))
        return (
            f"the budget is too small: the final models at {seeds} seed{'s' * (seeds > 1)} need "
            f"about {more} more, and budget.hours leaves {left}. They are trained all the same; "
            "raise it, or stop the run and ask for less"
        )
