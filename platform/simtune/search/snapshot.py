"""Write a campaign's state down as the record that results, status and MLflow read."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from simtune.credentials import public_address
from simtune.errors import InputError
from simtune.search.campaign import Campaign, CellRun
from simtune.search.forecast import Work
from simtune.search.layout import Layout
from simtune.search.study import Study, Trial
from simtune.store.provenance import code_version
from simtune.store.records import CellRecord, MetricRecord, ModelRecord, SearchedRecord, SweepRecord
from simtune.sweep.cells import DEFAULT_VARIANT
from simtune.sweep.load import Sweep
from simtune.sweep.origin import origin_of
from simtune.sweep.tree import PRIVATE_SECTIONS


class _Ended(NamedTuple):
    model: ModelRecord
    attempts: list[str]


class Snapshots:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._ended: dict[Trial, _Ended] = {}

    def take(self, running: bool) -> SweepRecord:
        campaign, sweep = self._campaign, self._campaign.sweep
        if not running:
            self._ended.clear()  # a model that `gc` had freed may have been trained again since
        cells = [_cell(cell, sweep) for cell in campaign.cells]
        state: Literal["running", "interrupted", "done", "failed"]
        if running or not campaign.finished:
            state = "running" if running else "interrupted"
        else:
            state = "done" if all(cell.state == "done" for cell in cells) else "failed"
        built = Work([entry for entry, _ in campaign.board.built], evaluations=0)
        finals = [f.record(cell.plan.cell) for cell in campaign.cells for f in cell.finals]
        noted = (f"{m.cell}: {text}" for m in finals for text in m.notes.get("warning", []))
        trials = [record for study in campaign.studies for record in self._trials(study)]
        used, tried = _attempts(campaign, self._ended)
        if not running and campaign.finished and (own := _without_overrides(campaign)):
            # This run may have built what the file asks for, which must then be kept.
            used, tried = map(set.union, (used, tried), _attempts(own, {}))
        return SweepRecord(
            name=sweep.name,
            file=str(sweep.path),
            sweep={k: v for k, v in sweep.root.plain().items() if k not in PRIVATE_SECTIONS},
            pinned=_pinned(sweep),
            code=code_version(),
            state=state,
            updated=time.time(),
            metrics={name: _metric(name, sweep) for name in sweep.metrics},
            objectives=sweep.objectives,
            primary=sweep.evaluate.primary,
            cells=cells,
            trials=trials,
            finals=finals,
            warnings=campaign.layout.warnings
            + _search_warnings(campaign)
            + [*dict.fromkeys(noted)],
            built=built.kinds,
            trained=built.trainings,
            tracking=public_address(uri) if (uri := sweep.tracking_uri) else None,
            overrides=sweep.overrides,
            origin=origin_of(sweep),
            used=sorted(used),
            tried=sorted(tried - used),
        )

    def _trials(self, study: Study) -> list[SearchedRecord]:
        feasible, pareto, winner = set(study.feasible()), set(study.pareto()), study.winner()
        records = []
        for trial in study.trials:
            candidate = trial.candidate
            if trial in self._ended:
                model = self._ended[trial].model
            else:
                model = candidate.record(study.plan.cells[0])
                # A pruned training may still be running, for another cell.
                if trial.outcome and candidate.training.state != "running":
                    self._ended[trial] = _Ended(model, candidate.attempts())
            fields = dict(model) | {"state": trial.outcome or model.state}
            if trial.outcome == "diverged" and model.error is None:
                fields["error"] = "an objective or a constrained metric is undefined"
            records.append(
                SearchedRecord(
                    **fields,
                    trial=trial.number,
                    feasible=trial in feasible,
                    pareto=trial in pareto,
                    winner=trial is winner and not study.running,
                )
            )
        return records


def _attempts(campaign: Campaign, ended: Mapping[Trial, _Ended]) -> tuple[set[str], set[str]]:
    """Those of the final models and of trials that may still win, and those of the others."""
    used = {ref for cell in campaign.cells for final in cell.finals for ref in final.attempts()}
    tried: set[str] = set()
    for study in campaign.studies:
        winner = None if study.running else study.winner()
        for trial in study.trials:
            refs = ended[trial].attempts if trial in ended else trial.candidate.attempts()
            (used if winner in (None, trial) else tried).update(refs)
    return used, tried


def _without_overrides(campaign: Campaign) -> Campaign | None:
    if campaign.sweep.overrides:
        with contextlib.suppress(InputError):  # the file may be whole only with them
            sweep = campaign.sweep.without_overrides()
            return Campaign(sweep, Layout(sweep), campaign.store, dry=True)
    return None


def _cell(run: CellRun, sweep: Sweep) -> CellRecord:
    cell = run.plan.cell
    message = run.refusal or next((final.error for final in run.finals if final.error), None)
    state: Literal["searching", "training", "done", "failed"]
    if message or run.searching:
        state = "failed" if message else "searching"
    else:
        state = "done" if all(final.state == "done" for final in run.finals) else "training"
    return CellRecord(
        name=cell.name,
        variant=cell.variant.name,
        against=cell.variant.against,
        point=cell.point_label(),
        curve=cell.label(without=sweep.recipe.latency_keys),
        state=state,
        message=message,
    )


def _metric(name: str, sweep: Sweep) -> MetricRecord:
    metric = sweep.metrics[name]
    return MetricRecord(
        label=metric.label,
        direction=metric.direction,
        digits=metric.digits,
        scale=metric.scale,
        latency=metric.latency,
        footnote=metric.footnote and name not in sweep.asked_metrics,
        table=None if name in sweep.asked_metrics else metric.table,
    )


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


def _search_warnings(campaign: Campaign) -> list[str]:
    search, warnings = campaign.sweep.file.search, []
    for study in campaign.studies:
        assert search
        name = study.plan.cells[0].name
        if failed := [trial for trial in study.trials if trial.outcome == "failed"]:
            warnings.append(
                f"{name}: {len(failed)} of {len(study.trials)} trials failed, and the next run "
                f"tries them again; the first was {failed[0].candidate.error}"
            )
        done = [trial for trial in study.trials if trial.outcome == "done"]
        if search.pruner != "none" and done and not any(trial.values for trial in done):
            warnings.append(
                f"{name}: nothing can be pruned, as trainings do not report the objective"
            )
    return warnings
