"""A sweep in progress: what it wants next, given all that has happened to its stages."""

import collections
import functools
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from simtune.errors import InputError, suggest
from simtune.scheduling.model_run import ModelRun
from simtune.scheduling.queue import Entry
from simtune.scheduling.reuse import Reuse
from simtune.scheduling.states import StageStates
from simtune.search.layout import CellPlan, Layout
from simtune.search.study import Study, Trial
from simtune.store.keys import Task
from simtune.store.records import TrialRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep


@dataclass(eq=False)
class CellRun:
    plan: CellPlan
    study: Study | None
    finals: list[ModelRun] = field(default_factory=list)
    refusal: str | None = None
    """Why it will have no finals."""

    @property
    def searching(self) -> bool:
        return not self.finals and self.refusal is None


class Scheduler:
    """With `dry`, it only reads the store."""

    def __init__(
        self,
        sweep: Sweep,
        layout: Layout,
        store: Store,
        rerun: Collection[str] = (),
        dry: bool = False,
    ) -> None:
        self.sweep, self.layout, self.store, self._dry = sweep, layout, store, dry
        self.folder = store.sweep(sweep.name)
        self.ledger = self.folder.ledger()
        self._set_aside(rerun)
        self.states = StageStates(Reuse(store, self.ledger, sweep.run))
        self.slots = 1
        """How many stages can run at once."""
        self.studies = [Study(plan, sweep, self._save) for plan in layout.studies]
        self.trials: dict[Trial, ModelRun] = {}
        self.pruned: list[Trial] = []
        by_id = {study.plan.id: study for study in self.studies}
        self.cells = [CellRun(p, by_id[p.study.id] if p.study else None) for p in layout.cells]
        self._open = dict.fromkeys(self.studies)
        self._cells_of = collections.defaultdict(list)
        for cell in self.cells:
            self._cells_of[cell.study].append(cell)
        self._clock = time.monotonic()

        records = self.folder.trials()
        self._last = records[-1].sequence if records else None
        for record in records:
            # A trial whose study is gone goes to any study that it still fits.
            for study in [by_id[record.study]] if record.study in by_id else self.studies:
                self._start_trial(study, study.adopt(record.model_copy(deep=True)))
        for cell in self._cells_of[None]:
            self._start_finals(cell)
        for study in self.studies:
            self._review(study)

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

    def _save(self, record: TrialRecord) -> None:
        if not self._dry:
            self.folder.write(record)
        self._last = max(record.sequence, self._last or 0)

    def start_next(self, slots: int) -> Entry | None:
        """The next stage to build, or None if none can start until a running one reports."""
        self.slots = slots
        while len(self.states.running) < slots:
            self.update()
            if entry := self.states.start_next():
                return entry
            if self.states.changed:
                continue
            # Extra trials are asked for only by an idle worker, so that each knows all it can.
            asking = filter(self._may_ask, self._open)
            room = [s for s in asking if s.running < (s.plan.search.parallel or slots)]
            if not room:
                return None
            study = min(room, key=lambda study: len(study.trials))
            self._start_trial(study, study.ask(self._last))
            self._review(study)
        return None

    def update(self) -> None:
        """Pass the news of stages on to the trials that it concerns."""
        now = time.monotonic()
        if self._open:
            spent = self.ledger.search_seconds
            spent[self.sweep.run] = spent.get(self.sweep.run, 0) + now - self._clock
        self._clock = now
        while self.states.changed:
            owner = next(iter(self.states.changed))
            del self.states.changed[owner]
            if isinstance(owner, tuple):
                study, trial = owner
                self._advance(study, trial)
                self._review(study)

    def _start_trial(self, study: Study, trial: Trial | None) -> None:
        if trial:
            run = ModelRun(self.states, self.sweep, study.plan.cells[0], trial.model, trial.params)
            self.trials[trial] = run
            self.states.queue.want((study, trial), run.entries, urgent=True)
            self._advance(study, trial)

    def _advance(self, study: Study, trial: Trial) -> None:
        """Tell a study what has happened to a trial's stages."""
        if trial.outcome:
            return
        run = self.trials[trial]
        state, training = run.state, run.training
        if study.plan.search.pruner != "none":
            curve = functools.partial(self.states.curve, training)
            set_aside = self.states.reuse.set_aside(training.task)
            if study.should_prune(trial, curve, training.state == "done", set_aside):
                state = "pruned"
                self.pruned.append(trial)
        if state not in ("waiting", "running"):
            trial.error = run.error
            study.tell(trial, state, run.valid_scores())
            self.states.queue.release((study, trial), run.entries)

    @property
    def search_seconds(self) -> float:
        """A run with overrides goes on from the file's search, and spends none of its hours."""
        return sum(self.ledger.search_seconds.get(run, 0) for run in {"", self.sweep.run})

    def _may_ask(self, study: Study) -> bool:
        hours = study.plan.search.hours
        late = hours is not None and self.search_seconds >= hours * 3600
        return study.asking and not (late and study.trials)

    def _review(self, study: Study) -> None:
        """Keep a study at one running trial at least, and close it once it has none."""
        while not study.running and self._may_ask(study):
            self._start_trial(study, study.ask(self._last))
        if not study.running and study in self._open:
            del self._open[study]
            for cell in self._cells_of[study]:
                self._start_finals(cell)

    def _start_finals(self, cell: CellRun) -> None:
        winner = cell.study.winner() if cell.study else None
        if cell.study and winner is None:
            cell.refusal = cell.study.why_no_winner()
            return
        try:
            params, models = cell.plan.finals(self.sweep, winner.params if winner else {})
        except InputError as error:
            cell.refusal = f"the search's winner does not fit this cell: {error}"
            return
        params = cell.plan.cell.params | params
        for model in models:
            final = ModelRun(self.states, self.sweep, cell.plan.cell, model, params)
            cell.finals.append(final)
            self.states.queue.want(final, final.entries)
            # Its model can be exported, and the report shows what its scorings have read.
            read = (item for entry in final.entries[1:] for item in entry.inputs.values())
            self.states.need_files([*final.entries, *read])

    @property
    def finished(self) -> bool:
        finals = (final for cell in self.cells for final in cell.finals)
        return not self._open and not any(
            entry.state in ("waiting", "running") for final in finals for entry in final.entries
        )
