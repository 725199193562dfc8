"""A sweep in progress: what it wants next, given all that has happened to its stages."""

import collections
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from simtune.errors import InputError, suggest
from simtune.search.board import Board, Entry
from simtune.search.candidate import Candidate
from simtune.search.layout import CellPlan, Layout
from simtune.search.reuse import Reuse
from simtune.search.study import Study, Trial
from simtune.store.keys import Task
from simtune.store.records import TrialRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep


@dataclass(eq=False)
class CellRun:
    plan: CellPlan
    study: Study | None
    finals: list[Candidate] = field(default_factory=list)
    refusal: str | None = None
    """Why it will have no finals."""

    @property
    def searching(self) -> bool:
        return not self.finals and self.refusal is None


class Campaign:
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
        self.board = Board(Reuse(store, self.ledger, sweep.run))
        self.slots = 1
        """How many stages can run at once."""
        self.studies = [Study(plan, sweep, self.board, self._save) for plan in layout.studies]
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
                study.adopt(record.model_copy(deep=True))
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

    def start_next(self) -> Entry | None:
        """The next stage to build, or None if none can start until a running one reports."""
        while True:
            self.update()
            if entry := self.board.start_next():
                return entry
            if self.board.changed:
                continue
            # Extra trials are asked for only by an idle worker, so that each knows all it can.
            search = self.sweep.file.search
            limit = (search and search.parallel) or self.slots
            room = [s for s in self._open if self._may_ask(s) and s.running < limit]
            if not room:
                return None
            study = min(room, key=lambda study: len(study.trials))
            study.ask(self._last)
            self._review(study)

    def update(self) -> None:
        """Pass the board's news on to the trials that it concerns."""
        now = time.monotonic()
        if self._open:
            spent = self.ledger.search_seconds
            spent[self.sweep.run] = spent.get(self.sweep.run, 0) + now - self._clock
        self._clock = now
        while self.board.changed:
            owner = next(iter(self.board.changed))
            del self.board.changed[owner]
            if isinstance(owner, Trial):
                owner.study.advance(owner)
                self._review(owner.study)

    @property
    def search_seconds(self) -> float:
        """A run with overrides goes on from the file's search, and spends none of its hours."""
        return sum(self.ledger.search_seconds.get(run, 0) for run in {"", self.sweep.run})

    def _may_ask(self, study: Study) -> bool:
        search = self.sweep.file.search
        assert search
        late = search.hours is not None and self.search_seconds >= search.hours * 3600
        return study.asking and not (late and study.trials)

    def _review(self, study: Study) -> None:
        """Keep a study at one running trial at least, and close it once it has none."""
        while not study.running and self._may_ask(study):
            study.ask(self._last)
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
            params, models = cell.plan.finals(self.sweep, winner.candidate.params if winner else {})
        except InputError as error:
            cell.refusal = f"the search's winner does not fit this cell: {error}"
            return
        search, metrics = self.sweep.file.search, tuple(self.sweep.metrics)
        latency = search.latency if search else None
        for model in models:
            final = Candidate(self.board, model, cell.plan.cell.params | params, metrics, latency)
            cell.finals.append(final)
            self.board.want(final, final.entries)
            # Its model can be exported, and the report shows what its scorings have read.
            read = (item for entry in final.entries[1:] for item in entry.inputs.values())
            self.board.need_files([*final.entries, *read])

    @property
    def finished(self) -> bool:
        finals = (final for cell in self.cells for final in cell.finals)
        return not self._open and not any(
            entry.state in ("waiting", "running") for final in finals for entry in final.entries
        )
