"""Which studies a sweep has, what each searches, and whose winner each cell takes."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

from simtune.errors import InputError, suggest
from simtune.metric import usual_lag
from simtune.search.plans import CellPlan, StudyPlan, configure
from simtune.search.points import Params, read_start, start_point
from simtune.sweep.cells import Cell
from simtune.sweep.goals import bounds_the_worse
from simtune.sweep.load import Sweep
from simtune.sweep.schema import Search
from simtune.sweep.space import Dimension, Range
from simtune.sweep.tree import Node, flatten, merge, nest
from simtune.sweep.validate import UnknownKey

_RANDOM_PROBES, _MOST_GRID_POINTS, _MOST_TRIALS = 8, 100_000, 100_000


class Layout:
    """Checks every cell and the whole space against the recipe as it goes."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.warnings = list(sweep.warnings)
        self._studies: dict[str, StudyPlan] = {}
        self._trials = 0
        self.trains = False
        """Whether the trials of some study differ in their training."""
        self.cells = [CellPlan(cell) for cell in sweep.cells]
        self.references: dict[StudyPlan, CellPlan] = {}
        """For each study that has a constraint `within`, the baseline that it counts from."""
        self._refused: dict[str, InputError] = {}
        self._accepted: set[str] = set()
        rows = {cell: sweep.model(cell.config).graph.rows for cell in sweep.cells}
        sweep.published.check({cell: [row.split for row in own] for cell, own in rows.items()})
        if sweep.file.search:
            self._plan_search(sweep.file.search)
        kinds = dict.fromkeys(stage.kind for stage in sweep.stages)
        self.warnings += [
            sweep.root.nearest(["resources", kind])[0].message(
                f"no effect, since this sweep has no such kind of stage; {suggest(kind, kinds)}"
            )
            for kind in sweep.file.resources.kinds
            if kind not in kinds
        ]

    @property
    def studies(self) -> list[StudyPlan]:
        return list(self._studies.values())

    def turn(self, study: StudyPlan) -> tuple[int, int]:
        """How many studies it waits for, and how many wait for it."""
        others = [other for other in self.references if other is not study]
        before = sum(self._waits_for(study, other) for other in others)
        return before, sum(self._waits_for(other, study) for other in others)

    def _plan_search(self, search: Search) -> None:
        sweep, section = self._sweep, self._sweep.root.section("search")
        variants = [cell.variant.name for cell in sweep.cells]
        if search.variant is not None and search.variant not in variants:
            remedy = suggest(search.variant, dict.fromkeys(variants))
            raise section.value["variant"].error(f"there is no such variant; {remedy}")
        if not sweep.space:
            self.warnings.append(section.message("nothing is searched; add keys to search.space"))
        goals = [sweep.metrics[name] for name in (*sweep.objectives, *sweep.goals.constraints)]
        if all(metric.pitfall for metric in goals):
            self.warnings += [
                f"{metric.label} alone is a poor goal: {metric.pitfall}; add a measure of quality "
                "to the constraints"
                for metric in goals
            ]
        self._start = read_start(section, sweep.space)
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
        if any(bounds.within is not None for bounds in sweep.goals.constraints.values()):
            for study in self.studies:
                self.references[study] = self._reference(study)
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
        start = [params for point in self._start if (params := start_point(point, space))]
        plan = StudyPlan(search, config, space, fixed, start)
        if plan.id(0) not in self._studies:
            self._check_study(plan, cell)
        plan = self._studies.setdefault(plan.id(0), plan)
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
        self.trains |= len({graph.model.key for graph in graphs}) > 1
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
        several = len(sweep.model(plan.config, final=False).graph.rows) > 1
        unfollowed = any(row.curve is None for row in graphs[0].rows)
        if search.pruner != "none" and search.latency is not None and several and unfollowed:
            raise section.value["pruner"].error(
                f"{cell.name} is scored at latency {search.latency:g}, but its training reports no "
                "curve for that latency, so the best trial could be pruned; use pruner: none"
            )
        if any(graph.adaptive for graph in graphs) and not _limits_latency(sweep):
            raise section.value.get("constraints", section).error(
                f"{cell.name} chooses its own latency, so it can win by waiting longer; bound "
                f"that, as in constraints: {{{usual_lag(sweep.recipe.metrics)}: {{max: 5}}}}"
            )

    def _reference(self, study: StudyPlan) -> CellPlan:
        """The `against` variant at the study's point, with the winner of any search of its own."""
        sweep, section = self._sweep, self._sweep.root.section("search")
        plans = {
            replace(plan, study=None, inherits=()) if self._waits_for(plan.study, study) else plan
            for cell in study.cells
            for plan in self._against(cell)
        }
        models = {plan: CellPlan(plan.cell).as_reference(sweep, {}).graph for plan in plans}
        alone = next((cell for cell in study.cells if not self._against(cell)), None)
        if alone or len({(graph.identity, plan.study) for plan, graph in models.items()}) > 1:
            name = next(n for n, b in sweep.goals.constraints.items() if b.within is not None)
            problem = f"has {'no' if alone else 'more than one'} variant to measure {name} from"
            if name == sweep.goals.guard:
                sought = sweep.metrics[next(iter(sweep.objectives))]
                problem += f", and {sought.label} needs a bound on it: {sought.pitfall}"
            side = "min" if sweep.metrics[name].direction == "max" else "max"
            node = section.get(f"constraints.{name}") or section.value.get("objectives", section)
            raise node.error(
                f"{(alone or study.cells[0]).name} {problem}; state one as constraints: "
                f"{{{name}: {{{side}: NUMBER}}}}, or search only a variant that is set against one "
                "baseline"
            )
        plan = min(plans, key=lambda plan: sweep.cells.index(plan.cell))
        if not models[plan].rows:
            raise section.value.get("latency", section).error(
                f"{plan.cell.name}, which the search is bound by, has no validation row at this "
                "latency; choose one that evaluate.latency lists for it too"
            )
        return plan

    def _against(self, cell: Cell) -> list[CellPlan]:
        rivals = (plan for plan in self.cells if plan.cell.variant.name == cell.variant.against)
        return [plan for plan in rivals if plan.cell.covers & cell.covers]

    def _waits_for(self, study: StudyPlan | None, other: StudyPlan) -> bool:
        """Whether its winner is known only after the other's."""
        while study and study is not other:
            study = self.references[study].study if study in self.references else None
        return study is other

    def _inherit(self, cell: Cell, matches: Sequence[StudyPlan | None]) -> CellPlan:
        """A cell takes its own study's winner, or that of the searched variant at its point."""
        options = [
            CellPlan(cell, study, space)
            for study in dict.fromkeys(filter(None, matches))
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


def _limits_latency(sweep: Sweep) -> bool:
    """Whether waiting cannot win: it is bounded, sought to be least, or not measured at all."""
    metrics, constraints = sweep.metrics, sweep.goals.constraints.items()
    return (
        usual_lag(sweep.recipe.metrics) is None
        or metrics[next(iter(sweep.objectives))].latency
        or any(metrics[n].latency and bounds_the_worse(b, metrics[n]) for n, b in constraints)
    )


def _probes(space: Sequence[Dimension]) -> list[Params]:
    """Two opposite corners of a space, and a few points within it."""
    rng = random.Random(0)
    corners: list[Params] = [{d.key: d.extremes()[end] for d in space} for end in (-1, 0)]
    return corners + [{d.key: d.sample(rng) for d in space} for _ in range(_RANDOM_PROBES)]


def _fixes(cell: Cell, key: str) -> bool:
    """Whether the variant or the grid point sets anything that a value for the key would undo."""
    return any(f"{name}.".startswith(f"{key.removesuffix('.type')}.") for name in cell.params)
