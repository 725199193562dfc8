"""Write a scheduler's state down as the record that results, status and MLflow read."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from simtune.credentials import public_address
from simtune.errors import InputError
from simtune.scheduling.forecast import Work
from simtune.scheduling.scheduler import CellRun, Scheduler
from simtune.search.layout import Layout
from simtune.search.study import Study, Trial
from simtune.store.provenance import code_version
from simtune.store.records import CellRecord, ModelRecord, SearchedRecord, SweepRecord
from simtune.sweep.cells import DEFAULT_VARIANT
from simtune.sweep.load import Sweep
from simtune.sweep.origin import origin_of
from simtune.sweep.tree import PRIVATE_SECTIONS


class Snapshots:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._ended: dict[Trial, tuple[ModelRecord, list[str]]] = {}
        """Each one's record and attempts, which no longer change."""

    def take(self, running: bool) -> SweepRecord:
        scheduler, sweep = self._scheduler, self._scheduler.sweep
        if not running:
            self._ended.clear()  # a model that `gc` had freed may have been trained again since
        cells = [_cell(cell, sweep) for cell in scheduler.cells]
        if running or not scheduler.finished:
            state = "running" if running else "interrupted"
        else:
            state = "done" if all(cell.state == "done" for cell in cells) else "failed"
        built = Work([entry for entry, _ in scheduler.states.built], evaluations=0)
        finals = [final.record() for cell in scheduler.cells for final in cell.finals]
        noted = (f"{m.cell}: {text}" for m in finals for text in m.notes.get("warning", []))
        searched = (text for study in scheduler.studies for text in study.warnings())
        trials = [record for study in scheduler.studies for record in self._trials(study)]
        used, tried = self._attempts()
        if state in ("done", "failed") and sweep.overrides:
            # This run may have built what the file asks for, which must then be kept.
            with contextlib.suppress(InputError):  # the file may be whole only with them
                own = sweep.without_overrides()
                other = Snapshots(Scheduler(own, Layout(own), scheduler.store, dry=True))
                used, tried = map(set.union, (used, tried), other._attempts())
        known = sweep.recipe.metrics.items()
        return SweepRecord(
            name=sweep.name,
            sweep={k: v for k, v in sweep.root.plain().items() if k not in PRIVATE_SECTIONS},
            pinned=_pinned(sweep),
            code=code_version(),
            state=state,
            updated=time.time(),
            metrics={name: _metric(name, sweep) for name in sweep.metrics},
            unreported={n: vars(m) for n, m in known if n not in sweep.metrics},
            space={dimension.key: vars(dimension) for dimension in sweep.space},
            objectives=sweep.objectives,
            primary=sweep.evaluate.primary,
            cells=cells,
            trials=trials,
            finals=finals,
            warnings=[*scheduler.layout.warnings, *searched, *dict.fromkeys(noted)],
            built=built.kinds,
            trained=built.trainings,
            tracking=public_address(uri) if (uri := sweep.tracking_uri) else None,
            overrides=sweep.overrides,
            origin=origin_of(sweep),
            used=sorted(used),
            tried=sorted(tried - used),
        )

    def _trials(self, study: Study) -> Iterator[SearchedRecord]:
        feasible, pareto, winner = set(study.feasible()), set(study.pareto()), study.winner()
        for trial in study.trials:
            run = self._scheduler.trials[trial]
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
                feasible=trial in feasible,
                pareto=trial in pareto,
                winner=trial is winner and not study.running,
            )

    def _attempts(self) -> tuple[set[str], set[str]]:
        """Those of the final models and of trials that may still win, and those of the others."""
        scheduler, ended = self._scheduler, self._ended
        used = {
            ref for cell in scheduler.cells for final in cell.finals for ref in final.attempts()
        }
        tried: set[str] = set()
        for study in scheduler.studies:
            winner = None if study.running else study.winner()
            for trial in study.trials:
                refs = ended[trial][1] if trial in ended else scheduler.trials[trial].attempts()
                (used if winner in (None, trial) else tried).update(refs)
        return used, tried


def _cell(run: CellRun, sweep: Sweep) -> CellRecord:
    cell = run.plan.cell
    message = run.refusal or next((final.error for final in run.finals if final.error), None)
    if message or run.searching:
        state = "failed" if message else "searching"
    else:
        state = "done" if all(final.state == "done" for final in run.finals) else "training"
    return CellRecord(
        name=cell.name,
        variant=cell.variant.name,
        against=cell.variant.against,
        point=cell.point_texts(),
        place=cell.point_texts(without=sweep.recipe.latency_keys),
        curve=cell.label(without=sweep.recipe.latency_keys),
        state=state,
        message=message,
    )


def _metric(name: str, sweep: Sweep) -> dict[str, Any]:
    placed = {"footnote": False, "table": None} if name in sweep.asked_metrics else {}
    return vars(sweep.metrics[name]) | placed


def _pinned(sweep: Sweep) -> dict[str, Any]:
    metrics = list(dict.fromkeys(sweep.asked_metrics))
    sections = {
        "trainable": sweep.file.trainable,
        "evaluate": sweep.evaluate.model_dump(mode="json") | {"metrics": metrics},
        "resources": sweep.file.resources.model_dump(exclude_none=True),
    }
    if hasattr(sweep.recipe, "variants"):
        sections["variants"] = {DEFAULT_VARIANT: {}}
    if modules := sweep.file.runtime_env.get("py_modules"):
        sections["runtime_env"] = {"py_modules": modules}
    return dict(sweep.as_at_origin(sections))
