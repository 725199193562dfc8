"""What a study searches, and how a cell takes its winner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simtune.errors import InputError
from simtune.search.points import Params
from simtune.store.files import digest
from simtune.store.keys import KeyedRow
from simtune.sweep.cells import Cell
from simtune.sweep.load import Model, Sweep
from simtune.sweep.schema import Search
from simtune.sweep.space import Dimension
from simtune.sweep.tree import Node, merge, merge_order, nest


def searched_rows(rows: Iterable[KeyedRow], latency: float | None) -> list[KeyedRow]:
    """The validation rows that an objective averages. A model's only row always counts."""
    valid = [row for row in rows if row.split == "valid"]
    return (
        valid if latency is None or len(valid) == 1 else [r for r in valid if r.latency == latency]
    )


def configure(config: Node, space: Sequence[Dimension], params: Params) -> Node:
    for dimension in sorted(space, key=lambda dimension: merge_order(dimension.key)):
        if dimension.key in params:
            config = merge(config, dimension.setting(params[dimension.key]))
    return config


def _as_trial(sweep: Sweep, search: Search, config: Node, seed: int | None) -> Model:
    model = sweep.model(config, seed, final=False)
    rows = tuple(searched_rows(model.graph.rows, search.latency))
    return replace(model, graph=replace(model.graph, rows=rows))


@dataclass(frozen=True, eq=False)
class StudyPlan:
    search: Search
    config: Node
    """What its trials start from: a cell's config with `search.at` applied."""
    space: list[Dimension]
    fixed: Params
    """All settings but the searched ones."""
    start: list[Params]
    """The points to try first. Each may leave keys to the sampler."""
    cells: list[Cell] = field(default_factory=list)
    """The cells that it is run for. Others may inherit its winner."""

    def id(self, seed: int) -> str:
        return digest([self.fixed, sorted(dimension.key for dimension in self.space), seed])

    def trial(self, sweep: Sweep, params: Params, seed: int | None = None) -> Model:
        return _as_trial(sweep, self.search, configure(self.config, self.space, params), seed)

    def trial_at(self, sweep: Sweep, values: Params, seed: int) -> Model | None:
        """None if these lie outside the space, or if the recipe refuses them together."""
        if not all(d.key in values and d.contains(values[d.key]) for d in self.space):
            return None
        try:
            return self.trial(sweep, values, seed)
        except InputError:
            return None


@dataclass(frozen=True, eq=False)
class CellPlan:
    cell: Cell
    study: StudyPlan | None = None
    inherits: Sequence[Dimension] = ()

    def config(self, winner: Params) -> tuple[dict[str, Any], Node]:
        """The winner's values that have an effect in this cell, and its config with them."""
        params = {d.key: winner[d.key] for d in self.inherits}
        return params, configure(self.cell.config, self.inherits, params)

    def finals(self, sweep: Sweep, winner: Params, seeds: Iterable[int]) -> list[Model]:
        config = self.config(winner)[1]
        return [sweep.model(config, seed) for seed in seeds]

    def as_reference(self, sweep: Sweep, winner: Params, seed: int | None = None) -> Model:
        """Trained and scored as a trial is, for a constraint to count `within` from."""
        assert sweep.file.search
        at = nest(sweep.root.section("search").section("at"))
        return _as_trial(sweep, sweep.file.search, merge(self.config(winner)[1], at), seed)
