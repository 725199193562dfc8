"""After an edit: what a sweep keeps from its last run, and which change causes the rest."""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.errors import Damaged
from simtune.scheduling.cell_run import CellRun
from simtune.scheduling.forecast import Forecast
from simtune.scheduling.work import work_for
from simtune.store.records import SweepRecord
from simtune.sweep.load import Sweep
from simtune.sweep.tree import PRIVATE_SECTIONS, flatten


def kept_and_changed(forecast: Forecast) -> dict[str, Any]:
    """What `simtune plan` prints of this."""
    scheduler, before = forecast.scheduler, None
    with contextlib.suppress(Damaged):  # the run writes it anew
        before = scheduler.folder.record()
    models = [*forecast.models(), *(run.model for run in scheduler.searches.trials.values())]
    tasks = {t.key: t for model in models for task in model.graph.tasks for t in task.walk()}
    trainings = (scheduler.states.entry(task) for task in tasks.values() if task.stage.training)
    finished = {model.key for model in (before.finals if before else ()) if model.state == "done"}
    return {
        "kept_trainings": sum(entry.state == "done" for entry in trainings),
        "unused_models": len(finished - tasks.keys()),
        "changes": _changes(forecast, before) if before else [],
    }


def _changes(forecast: Forecast, before: SweepRecord) -> list[dict[str, Any]]:
    """The cells that have work left, grouped by its causes."""
    scheduler, sweep = forecast.scheduler, forecast.scheduler.sweep
    written = {k: v for k, v in sweep.root.plain().items() if k not in PRIVATE_SECTIONS}
    edits, files = _edits(flatten(before.sweep), flatten(written)), list(_files(sweep, before))
    states = {cell.name: cell.state for cell in before.cells}
    groups = collections.defaultdict(list)
    for cell in scheduler.cells:
        trials = forecast.trials(cell.study) if cell.study and cell.searching else []
        work, name = (
            work_for(scheduler.states, [*trials, *forecast.finals(cell)]),
            cell.plan.cell.name,
        )
        if not work.entries:
            continue
        causes = ["new in this sweep"]
        if name in states:
            causes = [*_causes(sweep, before, cell, edits, bool(work.trainings)), *files]
            causes += ["the last run did not finish it"] * (states[name] != "done")
        unexplained = "no edit explains it; simtune, a model that it names or the store has changed"
        groups[bool(work.trainings), tuple(causes or [unexplained])].append(name)
    return [
        {"cells": cells, "trains": trains, "causes": list(causes)}
        for (trains, causes), cells in groups.items()
    ]


def _edits(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    def shown(value: Any) -> str:
        return "not set" if value is None else json.dumps(value, ensure_ascii=False, default=str)

    pairs = {key: (shown(old.get(key)), shown(new.get(key))) for key in {**old, **new}}
    return {
        key: f"{key} was {was}, and is {now}" for key, (was, now) in pairs.items() if was != now
    }


def _files(sweep: Sweep, before: SweepRecord) -> Iterator[str]:
    for name, sha256 in before.origin.files.items() if before.origin else ():
        if Path(name) != sweep.location and sweep.checksums.get(Path(name), sha256) != sha256:
            yield f"{name} has changed"


def _causes(
    sweep: Sweep, before: SweepRecord, cell: CellRun, edits: Mapping[str, str], trains: bool
) -> Iterator[str]:
    """The edits that can reach this cell."""
    own, searched = cell.plan.cell, {dimension.key for dimension in cell.plan.inherits}
    final = next((model for model in before.finals if model.cell == own.name), None)
    old, new = flatten(final.settings if final else {}), flatten(sweep.model(own.config).settings)
    differing = _edits(old, new).keys() - searched
    for key, text in edits.items():
        section, _, rest = key.partition(".")
        reaches = {
            "config": bool(differing) and (rest in differing or rest not in new),
            "variants": f"{rest}.".startswith(f"{own.variant.name}."),
            "search": cell.study is not None or bool(differing),
            "evaluate": not trains or cell.searching or not rest.startswith("latency"),
            "resources": key.endswith(".gpu"),
        }
        if reaches.get(section, section in ("trainable", "seeds")):
            yield text
