"""Which studies a sweep has, what each searches, and whose winner each cell takes."""

import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simtune.errors import InputError, suggest
from simtune.store.files import digest
from simtune.store.keys import KeyedRow
from simtune.sweep.cells import Cell
from simtune.sweep.load import Model, Sweep
from simtune.sweep.schema import Search
from simtune.sweep.space import Dimension, Range
from simtune.sweep.tree import Node, flatten, merge, merge_order, nest
from simtune.sweep.validate import UnknownKey

Params = Mapping[str, Any]
_RANDOM_PROBES, _MOST_GRID_POINTS, _MOST_TRIALS = 8, 100_000, 100_000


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


@dataclass(frozen=True)
class StudyPlan:
    id: str
    search: Search
    config: Node
    """What its trials start from: a cell's config with `search.at` applied."""
    space: list[Dimension]
    cells: list[Cell] = field(default_factory=list)
    """The cells that it is run for. Others may inherit its winner."""

    def trial(self, sweep: Sweep, params: Params) -> Model:
        model = sweep.model(configure(self.config, self.space, params), final=False)
        rows = tuple(searched_rows(model.graph.rows, self.search.latency))
        return replace(model, graph=replace(model.graph, rows=rows))


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    study: StudyPlan | None = None
    inherits: Sequence[Dimension] = ()

    def finals(self, sweep: Sweep, winner: Params) -> tuple[dict[str, Any], list[Model]]:
        """The winner's values that have an effect in this cell, and a model for each seed."""
        params = {d.key: winner[d.key] for d in self.inherits}
        config = configure(self.cell.config, self.inherits, params)
        return params, [sweep.model(config, seed) for seed in sweep.file.seeds]


class Layout:
    """Checks every cell and the whole space against the recipe as it goes."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.warnings = list(sweep.warnings)
        self._studies: dict[str, StudyPlan] = {}
        self._trials = 0
        self.cells = [CellPlan(cell) for cell in sweep.cells]
        self._refused: dict[str, InputError] = {}
        self._accepted: set[str] = set()
        for cell in sweep.cells:
            sweep.model(cell.config)
        if sweep.file.search:
            self._plan_search(sweep.file.search)

    @property
    def studies(self) -> list[StudyPlan]:
        return list(self._studies.values())

    def _plan_search(self, search: Search) -> None:
        sweep, section = self._sweep, self._sweep.root.section("search")
        variants = [cell.variant.name for cell in sweep.cells]
        if search.variant is not None and search.variant not in variants:
            remedy = suggest(search.variant, dict.fromkeys(variants))
            raise section.value["variant"].error(f"there is no such variant; {remedy}")
        if not sweep.space:
            self.warnings.append(section.message("nothing is searched; add keys to search.space"))
        goals = {name: sweep.metrics[name] for name in (*sweep.objectives, *search.constraints)}
        if all(metric.pitfall for metric in goals.values()):
            self.warnings += [
                f"{name} alone is a poor goal: {metric.pitfall}; add a measure of quality to the "
                "objectives or the constraints"
                for name, metric in goals.items()
            ]
        at = nest(section.section("at"))
        for dimension in sweep.space:
            if dimension.key in sweep.axes or at.get(dimension.key):
                other = "the grid" if dimension.key in sweep.axes else "search.at"
                raise dimension.node.error(f"{other} sets this key too; keep one of the two")

        searched = [cell for cell in sweep.cells if search.variant in (None, cell.variant.name)]
        studies = {c: self._study_for(c, search, merge(c.config, at)) for c in searched}
        for key, error in self._refused.items():
            if key not in self._accepted:
                raise error
        at_point = {point: study for cell, study in studies.items() for point in cell.covers}
        self.cells = [
            self._inherit(cell, [studies[cell]])
            if cell in studies
            else self._inherit(cell, [at_point[p] for p in sorted(cell.covers) if p in at_point])
            for cell in sweep.cells
        ]
        used = {dimension.key for study in self.studies for dimension in study.space}
        self.warnings += [
            d.node.message("not searched, since every searched cell fixes it or switches it off")
            for d in sweep.space
            if d.key not in used
        ]

    def _study_for(self, cell: Cell, search: Search, config: Node) -> StudyPlan | None:
        sweep = self._sweep
        settings = flatten(sweep.model(config).settings)
        space = self._effective(cell, config, sweep.space)
        if not space:
            return None
        searched = sorted(dimension.key for dimension in space)
        fixed = {key: value for key, value in settings.items() if key not in searched}
        plan = StudyPlan(digest([fixed, searched, sweep.file.seeds[0]]), search, config, space)
        if plan.id not in self._studies:
            self._check_study(plan, cell)
        plan = self._studies.setdefault(plan.id, plan)
        plan.cells.append(cell)
        return plan

    def _check_study(self, plan: StudyPlan, cell: Cell) -> None:
        sweep, search = self._sweep, plan.search
        section = sweep.root.section("search")
        graphs, faults = [plan.trial(sweep, {}).graph], []
        alone = [{d.key: value} for d in plan.space for value in d.extremes()]
        for params in _probes(plan.space) + alone:
            try:
                graphs.append(plan.trial(sweep, params).graph)
            except InputError as error:
                faults.append(f"{cell.name} skips the part of its space where {error}")
        self.warnings += faults[:1]
        if not all(graph.rows for graph in graphs):
            raise section.value.get("latency", section).error(
                f"{cell.name} has no validation row at this latency; choose one that "
                "evaluate.latency lists for each policy and rule of the search"
            )
        points = 1
        for dimension in plan.space if search.sampler == "grid" else ():
            if (values := dimension.all_values()) is None:
                raise dimension.node.error("a grid cannot cover a range; list {values: [...]}")
            points *= len(list(itertools.islice(values, _MOST_GRID_POINTS + 1)))
            if points > _MOST_GRID_POINTS:
                raise dimension.node.error(
                    f"a grid search may have {_MOST_GRID_POINTS:,} points at most; narrow the "
                    "space, or use the sampler tpe or random"
                )
        budgets = (search.trials, points if search.sampler == "grid" else None)
        self._trials += min(filter(None, budgets), default=1)
        if self._trials > _MOST_TRIALS:
            raise section.value.get("trials", section).error(
                f"each searched cell has its own trials, and a sweep may have {_MOST_TRIALS:,} in "
                "all; lower search.trials, or search one variant with search.variant"
            )
        whole = sweep.model(plan.config, final=False).graph
        if search.pruner != "none" and search.latency is not None and len(whole.rows) > 1:
            self.warnings.append(
                f"{cell.name} is scored at latency {search.latency:g}, but pruned by the curve "
                "that its training reports, which search.latency does not change; use no pruner "
                "if the two may rank trials differently"
            )
        watched = [*sweep.objectives, *search.constraints]
        adaptive = any(graph.adaptive for graph in graphs)
        if adaptive and not any(sweep.metrics[name].latency for name in watched):
            self.warnings.append(
                f"{cell.name} chooses its own latency, so a search for quality alone rewards "
                "waiting; add a latency metric such as al to the objectives or the constraints"
            )

    def _inherit(self, cell: Cell, matches: Sequence[StudyPlan | None]) -> CellPlan:
        """A cell takes its own study's winner, or that of the searched variant at its point."""
        options = [
            CellPlan(cell, study, space)
            for study in {study.id: study for study in matches if study}.values()
            if (space := self._effective(cell, cell.config, study.space))
        ]
        lacking = not matches and self._effective(cell, cell.config, self._sweep.space)
        if len(options) > 1 or lacking:
            node = self._sweep.root.section("search").value["variant"]
            raise node.error(
                f"{cell.name} has {'no' if lacking else 'more than one'} searched cell to inherit "
                "from; give both variants the same grid points, or fix the searched keys"
            )
        return options[0] if options else CellPlan(cell)

    def _effective(self, cell: Cell, config: Node, space: Sequence[Dimension]) -> list[Dimension]:
        """The dimensions that a cell neither fixes nor switches off."""
        free = [d for d in space if not _fixes(cell, d.key)]
        known = [typed for d in free if (typed := self._typed(config, d))]
        return [d for d in known if self._matters(config, known, d)]

    def _typed(self, config: Node, dimension: Dimension) -> Dimension | None:
        """Check a dimension's extremes. None if this config lacks the key, as another policy's."""
        try:
            models = [
                self._sweep.model(merge(config, dimension.setting(value)), final=False)
                for value in dimension.extremes()
            ]
        except UnknownKey as error:
            self._refused.setdefault(dimension.key, error)
            return None
        self._accepted.add(dimension.key)
        whole = type(flatten(models[0].settings).get(dimension.key)) is int
        return dimension.of_whole_numbers() if isinstance(dimension, Range) and whole else dimension

    def _matters(self, config: Node, space: Sequence[Dimension], dimension: Dimension) -> bool:
        """Whether its value changes any stage, at some setting of the other dimensions."""
        for context in [*_probes(space), {}]:
            others = {key: value for key, value in context.items() if key != dimension.key}
            # Leaving the key out counts as a value, or a space of one value would be ignored.
            trials = [others, *(others | {dimension.key: v} for v in dimension.extremes())]
            if len({self._identity(config, space, params) for params in trials} - {None}) > 1:
                return True
        return False

    def _identity(self, config: Node, space: Sequence[Dimension], params: Params) -> object:
        try:
            return self._sweep.model(configure(config, space, params), final=False).graph.identity
        except InputError:
            return None


def _probes(space: Sequence[Dimension]) -> list[Params]:
    """Two opposite corners of a space, and a few points within it."""
    rng = random.Random(0)
    corners: list[Params] = [{d.key: d.extremes()[end] for d in space} for end in (-1, 0)]
    return corners + [{d.key: d.sample(rng) for d in space} for _ in range(_RANDOM_PROBES)]


def _fixes(cell: Cell, key: str) -> bool:
    """Whether the variant or the grid point sets anything that a value for the key would undo."""
    return any(f"{name}.".startswith(f"{key.removesuffix('.type')}.") for name in cell.params)
