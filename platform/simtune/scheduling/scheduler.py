"""A sweep in progress: what it wants next, given all that has happened to its stages."""

import collections
import time
from collections.abc import Callable, Collection

from simtune.errors import InputError, suggest
from simtune.scheduling.budget import Budget
from simtune.scheduling.cell_run import CellRun
from simtune.scheduling.looks import LookKeeper
from simtune.scheduling.model_run import ModelRun
from simtune.scheduling.queue import Entry
from simtune.scheduling.reuse import Reuse
from simtune.scheduling.searches import Searches
from simtune.scheduling.states import StageStates
from simtune.scheduling.timings import Timings
from simtune.search.layout import Layout
from simtune.search.study import Study
from simtune.store.keys import Task
from simtune.store.store import Store
from simtune.sweep.load import Model, Sweep
from simtune.sweep.resources import Need


class Scheduler:
    """With `dry`, it only reads the store. With `fail_fast`, no error is tried again."""

    def __init__(
        self,
        sweep: Sweep,
        layout: Layout,
        store: Store,
        rerun: Collection[str] = (),
        dry: bool = False,
        fail_fast: bool = False,
    ) -> None:
        self.sweep, self.layout, self.store = sweep, layout, store
        self.folder = store.sweep(sweep.name)
        self.ledger = self.folder.ledger()
        self._set_aside(rerun)
        reuse = Reuse(store, self.ledger, sweep.run)
        self.states = StageStates(reuse, sweep.file.resources, fail_fast)
        self.timings = Timings(store, self.ledger, sweep.file.resources)
        self.searches = Searches(sweep, layout, self.states, self.folder, dry)
        self.seeds = self.searches.seeds
        studies = self.searches.studies
        self.cells = [CellRun(p, studies[p.study] if p.study else None) for p in layout.cells]
        self._cells_of = collections.defaultdict(list)
        for cell in self.cells:
            self._cells_of[cell.study].append(cell)
        self.looks = LookKeeper(sweep, self.seeds, self.cells, self.ledger, store)
        self._awaited: set[ModelRun] = set()
        """The finals that have not ended."""
        self._look_due = True
        self.budget: Budget | None = None
        if sweep.file.budget:
            self.budget = Budget(sweep, self.ledger, self.states, self.searches, self.cells)
        self._clock = time.monotonic()

        self.searches.resume()
        for cell in self._cells_of[None]:
            self._start_finals(cell)
        for study in list(self.searches.open):
            self._review(study)
        self._add_seeds()
        self.update()

    def known_tasks(self) -> list[Task]:
        """Each cell's stages before any search, which shows the kinds and the files it needs."""
        graphs = (self.sweep.model(plan.cell.config).graph for plan in self.layout.cells)
        return list({t.key: t for g in graphs for task in g.tasks for t in task.walk()}.values())

    def _set_aside(self, kinds: Collection[str]) -> None:
        known = dict.fromkeys(task.stage.kind for task in self.known_tasks()) if kinds else {}
        for kind in kinds:
            if kind not in known:
                raise InputError(f"--rerun {kind}: no such kind of stage; {suggest(kind, known)}")
            earlier = {attempt.ref for attempt in self.store.attempts(kind, "*")}
            pending = self.ledger.rerun.get(self.sweep.run, ())
            self.ledger.rerun[self.sweep.run] = sorted(earlier.union(pending))

    def start_next(self, slots: int, fits: Callable[[Need], bool] | None = None) -> Entry | None:
        """The next stage to build, or None if none can start until a running one reports.

        `slots` trainings can run at once. Unless `fits` says otherwise, each stage takes a slot.
        """
        self.ledger.slots = slots
        fits = fits or (lambda _: len(self.states.running) < slots)
        while True:
            self.update()
            if entry := self.states.start_next(fits):
                return entry
            if self.states.changed:
                continue
            if not fits(self.sweep.training_need):
                return None
            # Extra trials are asked for only by an idle worker, so that each knows all it can.
            room = (s for s in self.searches.open if s.running < (s.plan.search.parallel or slots))
            study = next(filter(self._may_ask, sorted(room, key=lambda s: len(s.trials))), None)
            if study is None:
                return None
            self.searches.ask(study)
            self._review(study)

    def update(self) -> None:
        """Pass the news of stages on to the trials and looks that it concerns."""
        seconds, self._clock = time.monotonic() - self._clock, time.monotonic()
        if self.searches.open:
            spent = self.ledger.search_seconds
            spent[self.sweep.run] = spent.get(self.sweep.run, 0) + seconds
        if self.budget and (self.searches.open or self._awaited):
            self.budget.spend(seconds, self.slots)
        while self.states.changed:
            owner = next(iter(self.states.changed))
            del self.states.changed[owner]
            if isinstance(owner, tuple):
                self.searches.hear(*owner)
                self._review(owner[0])
            elif isinstance(owner, ModelRun) and owner.ended:
                self._awaited.discard(owner)
        while self._look_due and not (self.searches.open or self._awaited):
            self._look_due = False
            self.looks.note_taken()
            self._add_seeds()

    @property
    def slots(self) -> int:
        return self.ledger.slots

    @property
    def warnings(self) -> list[str]:
        return self.budget.warnings if self.budget else []

    @property
    def search_seconds(self) -> float:
        """A run with overrides goes on from the file's search, and spends none of its hours."""
        return sum(self.ledger.search_seconds.get(run, 0) for run in {"", self.sweep.run})

    def _may_ask(self, study: Study) -> bool:
        """However short the time, each study gets one trial."""
        if not (study.asking and study.trials):
            return study.asking
        # Studies that are bound by this one's winner come after it, and need their part.
        hours, (before, after) = study.plan.search.hours, self.layout.turn(study.plan)
        part = (before + 1) / (before + 1 + after)
        if hours is not None and self.search_seconds >= part * hours * 3600:
            return False
        later = after * len(study.trials)
        return self.budget is None or self.budget.allows_trial(study, later, self.slots)

    def _review(self, study: Study) -> None:
        for ended in self.searches.review(study, self._may_ask):
            for cell in self._cells_of[ended]:
                self._start_finals(cell)

    def _start_finals(self, cell: CellRun) -> None:
        if cell.study:
            if (winner := cell.study.winner()) is None:
                cell.refusal = cell.study.why_no_winner()
                return
            cell.winner = winner.params
        try:
            self._want(cell, self._further_models(cell, self.seeds.fewest))
        except InputError as error:
            cell.refusal = f"the search's winner does not fit this cell: {error}"

    def _further_models(self, cell: CellRun, seeds: int) -> list[Model]:
        return cell.plan.finals(
            self.sweep, cell.winner, self.seeds.finals[len(cell.finals) : seeds]
        )

    def _want(self, cell: CellRun, models: list[Model]) -> None:
        params = cell.plan.cell.params | cell.plan.config(cell.winner)[0]
        for model in models:
            final = ModelRun(self.states, self.sweep, cell.plan.cell, model, params)
            cell.finals.append(final)
            # Under a budget, they show early what the other finals will take.
            early = self.budget is not None and cell.study is None
            self.states.queue.want(final, final.entries, urgent=early)
            # Its model can be exported, and the report shows what its scorings have read.
            read = (item for entry in final.entries[1:] for item in entry.inputs.values())
            self.states.need_files([*final.entries, *read])
            self._awaited.update(() if final.ended else [final])
            self._look_due = True

    def _add_seeds(self) -> None:
        """Those of the next look, and on a resumed sweep those of all that it has taken."""
        while not any(study.crashed for study in self.searches.studies.values()):
            wanted = self.looks.wanted()
            further = {
                cell: self._further_models(cell, wanted[cell.plan.cell.name])
                for cell in self.cells
                if 0 < len(cell.finals) < wanted.get(cell.plan.cell.name, 0)
            }
            if further and self.budget and not self.budget.allows_seeds(further, self.slots):
                self.looks.end_for_time()
                return
            for cell, models in further.items():
                self._want(cell, models)
            if not further or any(not cell.finals[-1].ended for cell in further):
                return

    @property
    def finished(self) -> bool:
        finals = (final for cell in self.cells for final in cell.finals)
        return not self.searches.open and not any(
            entry.state in ("waiting", "running") for final in finals for entry in final.entries
        )
