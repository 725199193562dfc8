"""The few models that stand for all of a sweep in `simtune check`.

Two stages take the same path through simtune's code if their settings differ only in numbers that
are not 0. A user's code may do anything with a number, so there its values count too.
"""

import collections
import functools
import json
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from simtune.errors import InputError
from simtune.search.layout import Layout
from simtune.search.plans import CellPlan
from simtune.search.points import Params
from simtune.store.files import digest
from simtune.store.keys import KeyedGraph, Task
from simtune.sweep.load import Model, Sweep
from simtune.sweep.space import Dimension
from simtune.sweep.tree import flatten

_MOST_VALUES = 5
"""Of a number with more values than this, only the lowest and the highest are checked."""
_INNER_POINTS = 4


@dataclass(frozen=True)
class Case:
    cell: str
    params: Params
    """The searched values."""
    trial: bool
    """Whether `search.at` applies."""
    tasks: list[Task]
    """Those of its stages that no earlier case has the like of. They also need their inputs."""

    @property
    def name(self) -> str:
        values = (f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in self.params.items())
        return self.cell + " trial" * self.trial + f" with {', '.join(values)}" * bool(self.params)


def cases(sweep: Sweep, layout: Layout) -> list[Case]:
    """The user's own code comes as early as it can, since that is where mistakes are."""
    everything = _own_code_first(list(_all_cases(sweep, layout)))
    paths = _Paths([task for case in everything for task in case.tasks])
    chosen, covered = [], set[Hashable]()
    for case in everything:
        new = []
        for task in case.tasks:
            if not covered.issuperset(marks := paths.marks(task)):
                covered |= marks
                new.append(task)
        chosen += [Case(case.cell, case.params, case.trial, new)] if new else []
    return chosen


def _all_cases(sweep: Sweep, layout: Layout) -> Iterator[Case]:
    for plan in layout.cells:
        for params, graph in _at_ends(plan.inherits, functools.partial(_final, sweep, plan)):
            yield Case(plan.cell.name, params, False, _stages(graph))
    for study in layout.studies:
        for params, graph in _at_ends(study.space, functools.partial(study.trial, sweep)):
            yield Case(study.cells[0].name, params, True, _stages(graph))


def _final(sweep: Sweep, plan: CellPlan, params: Params) -> Model:
    return sweep.model(plan.config(params)[1])


def _stages(graph: KeyedGraph) -> list[Task]:
    """The model, and then first the scorings that run the user's code."""
    model, *scorings = graph.tasks
    return [model, *sorted(scorings, key=lambda task: not task.sources)]


def _at_ends(
    space: Sequence[Dimension], model: Callable[[Params], Model]
) -> Iterator[tuple[Params, KeyedGraph]]:
    """Two opposite corners, and each end of each key at a point where that key has an effect."""

    def graph_at(params: Params) -> KeyedGraph | None:
        try:
            return model(params).graph
        except InputError:  # a search passes such a point by
            return None

    rng = random.Random(0)
    corners = [{d.key: d.extremes()[end] for d in space} for end in (-1, 0)]
    inner = [{d.key: d.sample(rng) for d in space} for _ in range(_INNER_POINTS)]
    yield from ((point, graph) for point in corners if (graph := graph_at(point)))
    for dimension in space:
        ends = dimension.extremes()
        pending = set(range(len(ends)))
        for around in (*corners, *inner):
            points = [around | {dimension.key: end} for end in ends]
            graphs = list(map(graph_at, points))
            if len({graph and graph.identity for graph in graphs}) > 1:
                found = {n: graph for n in sorted(pending) if (graph := graphs[n])}
                yield from ((points[n], graph) for n, graph in found.items())
                pending -= found.keys()
            if not pending:
                break


def _own_code_first(found: list[Case]) -> list[Case]:
    """One case for each of the user's classes, then others that have any, and then the rest."""
    met: set[object] = set()
    ranks = []
    for case in found:
        code = {source for task in case.tasks for each in task.walk() for source in each.sources}
        ranks.append(0 if code - met else 1 if code else 2)
        met |= code
    return [case for _, case in sorted(zip(ranks, found, strict=True), key=lambda pair: pair[0])]


class _Paths:
    """What tells these stages apart, as far as their way through the code can differ."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._form, self._numbers = functools.cache(self._form_of), functools.cache(self._own)
        values = collections.defaultdict(set)
        for task in tasks:
            for name, value in self._numbers(task):
                values[self._form(task), name].add(value)
        self._wanted = {
            place: seen if len(seen) <= _MOST_VALUES else {min(seen), max(seen)}
            for place, seen in values.items()
        }

    def marks(self, task: Task) -> set[Hashable]:
        """What is checked once this stage is."""
        form, numbers = self._form(task), self._numbers(task)
        return {form, *((form, name, v) for name, v in numbers if v in self._wanted[form, name])}

    def _form_of(self, task: Task) -> str:
        settings = flatten(task.settings).items()
        forms = {name: [value != 0] if _is_number(value) else value for name, value in settings}
        inputs = {
            name: self._form(item) if isinstance(item, Task) else item.key
            for name, item in task.inputs.items()
        }
        return digest([task.stage.kind, task.stage.build, forms, inputs])

    def _own(self, task: Task) -> set[tuple[str, float]]:
        """The numbers of the stages that run the user's code, among it and all that it needs."""
        settings = flatten(task.settings) if task.sources else {}
        found = {(name, value) for name, value in settings.items() if _is_number(value)}
        for role, item in task.inputs.items():
            if isinstance(item, Task):
                found |= {(f"{role}/{name}", value) for name, value in self._numbers(item)}
        return found


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
