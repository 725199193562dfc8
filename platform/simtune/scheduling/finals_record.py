"""The part of a sweep's record that verdicts rest on."""

import time
from collections.abc import Sequence
from typing import Any

from simtune.credentials import public_address
from simtune.scheduling.cell_run import CellRun
from simtune.store.provenance import code_version
from simtune.store.records import QuestionRecord, SweepRecord
from simtune.sweep.cells import DEFAULT_VARIANT
from simtune.sweep.load import Sweep
from simtune.sweep.tree import PRIVATE_SECTIONS


def finals_record(
    sweep: Sweep, cells: Sequence[CellRun], question: QuestionRecord, search_seed: int
) -> SweepRecord:
    """As of a running sweep, and without its trials."""
    return SweepRecord(
        name=sweep.name,
        sweep={k: v for k, v in sweep.root.plain().items() if k not in PRIVATE_SECTIONS},
        pinned=_pinned(sweep),
        code=code_version(),
        sources={source.name: source.ref for source in sweep.sources},
        state="running",
        updated=time.time(),
        metrics={name: _metric(name, sweep) for name in sweep.metrics},
        unreported={n: vars(m) for n, m in sweep.recipe.metrics.items() if n not in sweep.metrics},
        space={dimension.key: vars(dimension) for dimension in sweep.space},
        objectives=sweep.objectives,
        primary=sweep.evaluate.primary,
        question=question,
        search_seed=search_seed if any(cell.study for cell in cells) else None,
        cells=[cell.record(sweep) for cell in cells],
        finals=[final.record() for cell in cells for final in cell.finals],
        tracking=public_address(uri) if (uri := sweep.tracking_uri) else None,
        overrides=sweep.overrides,
    )


def _metric(name: str, sweep: Sweep) -> dict[str, Any]:
    placed = {"footnote": False, "table": None} if name in sweep.goals.asked else {}
    return vars(sweep.metrics[name]) | placed


def _pinned(sweep: Sweep) -> dict[str, Any]:
    metrics = list(dict.fromkeys(sweep.goals.asked))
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
