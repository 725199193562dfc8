"""A sweep's studies in progress: the stages that their trials want, and what becomes of them."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from simtune.errors import Damaged
from simtune.scheduling.model_run import ModelRun
from simtune.scheduling.states import StageStates
from simtune.search.layout import Layout
from simtune.search.study import Study, Trial
from simtune.store.records import ModelRecord, TrialRecord
from simtune.store.store import SweepFolder
from simtune.sweep.load import Sweep
from simtune.sweep.seeds import Seeds
from simtune.sweep.tree import flatten


class Searches:
    """With `dry`, no trial is written to the store."""

    def __init__(
        self, sweep: Sweep, layout: Layout, states: StageStates, folder: SweepFolder, dry: bool
    ) -> None:
        self._sweep, self._layout, self._states = sweep, layout, states
        self._folder, self._dry = folder, dry
        self._stored = folder.trials()
        self._last = self._stored[-1].sequence if self._stored else None
        stated = sweep.file.search.seed if sweep.file.search else None
        seed = self._stored_seed() if stated is None else stated
        self.seeds = Seeds.of(sweep.file.seeds, seed, layout.trains)
        self.studies = {p: Study(p, sweep, self.seeds.search, self._save) for p in layout.studies}
        self.open = dict.fromkeys(self.studies.values())
        self.trials: dict[Trial, ModelRun] = {}
        self.references: dict[Study, ModelRun] = {}
        """The baselines that constraints count from."""
        self.pruned: list[Trial] = []
        self._started: list[ModelRun] = []

    def _stored_seed(self) -> int | None:
        """That of the latest earlier trials whose trainings today's search would ask for."""
        sweep, store = self._sweep, self._states.reuse.store
        first = sweep.seeds.finals[0]
        ended: list[ModelRecord] = []
        with contextlib.suppress(Damaged):  # they also tell of trials whose records are lost
            if not self._stored or self._stored[0].seed is None:
                records = (
                    r for r in self._folder.records() if r.overrides in ([], sweep.overrides)
                )
                ended = [trial for record in records for trial in record.trials]
        earlier = [
            (first if r.seed is None else r.seed, r.settings | r.params, r.model_key)
            for r in reversed(self._stored)
            if r.run in ("", sweep.run)
        ]
        earlier += [(t.seed, flatten(t.settings) | t.params, t.key) for t in ended]
        for seed, values, key in earlier:
            models = (plan.trial_at(sweep, values, seed) for plan in self._layout.studies)
            for training in (model.graph.model for model in models if model):
                if training.key == key or store.attempts(training.stage.kind, training.key):
                    return seed
        return None

    def resume(self) -> None:
        self._start_references(after=None)
        by_id = {study.id: study for study in self.open}
        for record in self._stored:
            # A trial whose study is gone goes to any study that it still fits.
            for study in [by_id[record.study]] if record.study in by_id else self.open:
                self._start(study, study.adopt(record.model_copy(deep=True)))

    def _save(self, record: TrialRecord) -> None:
        if not self._dry:
            self._folder.write(record)
        self._last = max(record.sequence, self._last or 0)

    def take_started(self) -> list[ModelRun]:
        """The trials and baselines that have begun since the last call."""
        started, self._started = self._started, []
        return started

    def ask(self, study: Study) -> None:
        self._start(study, study.ask(self._last))

    def review(self, study: Study, may_ask: Callable[[Study], bool]) -> Iterator[Study]:
        """Keep a study at one running trial at least. Gives those that end, for want of one."""
        if study not in self.open:
            return
        while not study.running and may_ask(study):
            self.ask(study)
        if not study.running:
            del self.open[study]
            yield study
            for other in self._start_references(after=study):
                yield from self.review(other, may_ask)

    def hear(self, study: Study, trial: Trial | None) -> None:
        """Take in news of a trial's stages, or without one of those of the study's baseline."""
        if trial:
            self._advance(study, trial)
        elif study.limits is None and (run := self.references[study]).ended:
            self._bound(study, run.valid_scores(), run.error)

    def _start_references(self, after: Study | None) -> list[Study]:
        """Those that had to wait for this study's winner, or that wait for none."""
        found = []
        for plan, baseline in self._layout.references.items():
            if baseline.study is (after and after.plan):
                found.append(study := self.studies[plan])
                if (winner := after and after.winner()) is None and after:
                    self._bound(study, {}, f"{baseline.cell.name} has no winner")
                    continue
                params = winner.params if winner else {}
                model = baseline.as_reference(self._sweep, params, self.seeds.search)
                run = ModelRun(self._states, self._sweep, baseline.cell, model, params)
                self.references[study] = run
                self._want((study, None), run)
                self.hear(study, None)
        return found

    def _bound(self, study: Study, scores: dict[str, float | None], error: str | None) -> None:
        study.count_from(scores, error)
        for trial in study.trials:
            self._advance(study, trial)

    def _want(self, owner: tuple[Study, Trial | None], run: ModelRun) -> None:
        self._started.append(run)
        self._states.queue.want(owner, run.entries, urgent=True)

    def _start(self, study: Study, trial: Trial | None) -> None:
        if trial:
            run = ModelRun(
                self._states, self._sweep, study.plan.cells[0], trial.model, trial.params
            )
            self.trials[trial] = run
            if study.plan.search.pruner != "none":
                rows = (row for row in trial.model.graph.rows if row.curve != "valid")
                run.training.curves |= {row.curve: row.latency for row in rows if row.curve}
            self._want((study, trial), run)
            self._advance(study, trial)

    def _advance(self, study: Study, trial: Trial) -> None:
        """Tell a study what has happened to a trial's stages."""
        if trial.outcome or study.limits is None:
            return
        run = self.trials[trial]
        state, training = run.state, run.training
        if study.plan.search.pruner != "none":
            curve = functools.partial(self._states.curve, training)
            set_aside = self._states.reuse.set_aside(training.task)
            if study.should_prune(trial, curve, training.state == "done", set_aside):
                state = "pruned"
                self.pruned.append(trial)
        if state not in ("waiting", "running"):
            trial.error = run.error
            study.tell(trial, state, run.valid_scores())
            self._states.queue.release((study, trial), run.entries)
