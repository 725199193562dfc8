"""One cell of a sweep in progress, and its final models."""

from dataclasses import dataclass, field

from simtune.scheduling.model_run import ModelRun
from simtune.search.plans import CellPlan
from simtune.search.points import Params
from simtune.search.study import Study
from simtune.store.files import digest
from simtune.store.records import CellRecord
from simtune.sweep.load import Sweep


@dataclass(eq=False)
class CellRun:
    plan: CellPlan
    study: Study | None
    winner: Params = field(default_factory=dict)
    finals: list[ModelRun] = field(default_factory=list)
    refusal: str | None = None
    """Why it will have no finals."""

    @property
    def searching(self) -> bool:
        return not self.finals and self.refusal is None

    def record(self, sweep: Sweep) -> CellRecord:
        cell = self.plan.cell
        message = self.refusal or next((final.error for final in self.finals if final.error), None)
        if message or self.searching:
            state = "failed" if message else "searching"
        else:
            state = "done" if all(final.state == "done" for final in self.finals) else "training"
        return CellRecord(
            name=cell.name,
            variant=cell.variant.name,
            against=cell.variant.against,
            point=cell.point_texts(),
            place=cell.point_texts(without=sweep.recipe.latency_keys),
            curve=cell.label(without=sweep.recipe.latency_keys),
            system=digest([f.model.graph.identity for f in self.finals[: sweep.seeds.fewest]])
            if self.finals
            else None,
            state=state,
            message=message,
            display_name=cell.variant.display_name,
        )
