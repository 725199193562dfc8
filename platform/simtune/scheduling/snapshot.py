"""Write a scheduler's state down as the record that results, status and MLflow read."""

import collections
import contextlib
import re
from collections.abc import Iterable, Iterator

from simtune.errors import InputError
from simtune.scheduling.finals_record import finals_record
from simtune.scheduling.scheduler import Scheduler
from simtune.scheduling.work import Work
from simtune.search.layout import Layout
from simtune.search.study import Study, Trial
from simtune.store.records import BoundRecord, ModelRecord, SearchedRecord, SweepRecord
from simtune.sweep.origin import origin_of


class Snapshots:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._ended: dict[Trial, tuple[ModelRecord, list[str]]] = {}
        """Each one's record and attempts, which no longer change."""

    def take(self, running: bool) -> SweepRecord:
        scheduler, sweep = self._scheduler, self._scheduler.sweep
        if not running:
            self._ended.clear()  # a model that `gc` had freed may have been trained again since
        record = finals_record(
            sweep, scheduler.cells, scheduler.looks.question(), scheduler.seeds.search
        )
        if running or not scheduler.finished:
            state = "running" if running else "interrupted"
        else:
            state = "done" if all(cell.state == "done" for cell in record.cells) else "failed"
        built = Work([entry for entry, _ in scheduler.states.built], evaluations=0)
        studies = scheduler.searches.studies.values()
        searched = (text for study in studies for text in study.warnings())
        warnings = [*scheduler.layout.warnings, *scheduler.warnings, *searched]
        used, tried = self._attempts()
        if state in ("done", "failed") and sweep.overrides:
            # This run may have built what the file asks for, which must then be kept.
            with contextlib.suppress(InputError):  # the file may be whole only with them
                own = sweep.without_overrides()
                other = Snapshots(Scheduler(own, Layout(own), scheduler.store, dry=True))
                used, tried = map(set.union, (used, tried), other._attempts())
        return record.model_copy(
            update={
                "state": state,
                "trials": [trial for study in studies for trial in self._trials(study)],
                "bounds": list(self._bounds()),
                "warnings": [*warnings, *stage_warnings(record.finals)],
                "built": built.kinds,
                "trained": built.trainings,
                "origin": origin_of(sweep),
                "used": sorted(used),
                "tried": sorted(tried - used),
                "published": sweep.published.records,
            }
        )

    def _bounds(self) -> Iterator[BoundRecord]:
        for study, run in self._scheduler.searches.references.items():
            limits = {name: (own.low, own.high) for name, own in (study.limits or {}).items()}
            yield BoundRecord(cell=study.plan.cells[0].name, baseline=run.record(), limits=limits)

    def _trials(self, study: Study) -> Iterator[SearchedRecord]:
        pareto, winner = set(study.pareto()), study.winner()
        for trial in study.trials:
            run = self._scheduler.searches.trials[trial]
            model = self._ended[trial][0] if trial in self._ended else run.record()
            # A pruned training may still be running, for another cell.
            if trial not in self._ended and trial.outcome and run.training.state != "running":
                self._ended[trial] = model, run.attempts()
            fields = dict(model) | {"state": trial.outcome or model.state}
            if trial.outcome == "diverged" and model.error is None:
                fields["error"] = "an objective or a constrained metric is undefined"
            yield SearchedRecord(
                **fields,
                trial=trial.number,
                feasible=trial.feasible,
                pareto=trial in pareto,
                winner=trial is winner and not study.running,
            )

    def _attempts(self) -> tuple[set[str], set[str]]:
        """Those of the final models and of trials that may still win, and those of the others."""
        scheduler, searches, ended = self._scheduler, self._scheduler.searches, self._ended
        used = {
            ref for cell in scheduler.cells for final in cell.finals for ref in final.attempts()
        }
        tried = {ref for run in searches.references.values() for ref in run.attempts()}
        for study in searches.studies.values():
            winner = None if study.running else study.winner()
            for trial in study.trials:
                refs = ended[trial][1] if trial in ended else searches.trials[trial].attempts()
                (used if winner in (None, trial) else tried).update(refs)
        return used, tried


def stage_warnings(finals: Iterable[ModelRecord]) -> Iterator[str]:
    """One of a cell's stands for those that differ from it only in their numbers."""
    alike: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for model in finals:
        for text in model.notes.get("warning", []):
            alike[model.cell, re.sub(r"\b\d[\d.,]*\b", "", text)].append(text)
    for (cell, _), texts in alike.items():
        others = len(set(texts)) - 1
        yield f"{cell}: {texts[0]}" + f" (and {others} like it, with other numbers)" * bool(others)
