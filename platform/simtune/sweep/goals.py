"""What a sweep wants to know: its metrics, what its search seeks, and its headline variants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from simtune.errors import suggest
from simtune.metric import Metric, usual_lag, with_role
from simtune.names import normal_name
from simtune.recipe import Evaluate
from simtune.sweep.cells import Variant
from simtune.sweep.schema import Bounds, Search
from simtune.sweep.tree import Node


@dataclass(frozen=True)
class Goals:
    asked: list[str]
    """The metrics that the sweep names, and those that its search and verdicts depend on."""
    measured: tuple[str, ...]
    """Those, the ones that stand beside them, and a latency to compare at."""
    metrics: dict[str, Metric]
    """All that are reported."""
    objectives: dict[str, str]
    constraints: dict[str, Bounds]
    guard: str | None
    """The constraint that was added, since a worse model could win on the first objective."""
    margins: dict[str, float]
    """For each reported metric, the sweep's own or else the recipe's."""


def read_goals(
    root: Node,
    search: Search | None,
    of_recipe: Mapping[str, Metric],
    evaluate: Evaluate,
    compares: bool,
) -> Goals:
    """A sweep that `compares` systems also reports the guard of its primary metric."""
    known = {**of_recipe, **evaluate.added_metrics()}
    named = _named_metrics(root, evaluate, known)
    first = next(({n: m.direction} for n, m in of_recipe.items() if m.direction), {})
    objectives: dict[str, str] = dict(search.objectives or first) if search else {}
    constraints = dict(search.constraints) if search else {}
    margins = {name: metric.margin for name, metric in known.items()} | evaluate.margins
    sought = known[next(iter(objectives))] if objectives else None
    guard = sought.guard if sought and sought.pitfall else None
    if guard and not (guard in constraints and bounds_the_worse(constraints[guard], known[guard])):
        given = constraints[guard].model_dump() if guard in constraints else {}
        constraints[guard] = Bounds(**given | {"within": margins[guard]})
    else:
        guard = None
    asked = [*(evaluate.metrics or known), *objectives, *named, *constraints]
    if compares:
        primary = evaluate.primary or next(iter(objectives), None)
        if primary is None and with_role({name: known[name] for name in asked}, "quality") is None:
            primary = next((name for name in asked if known[name].direction), None)
        asked += filter(None, [primary and known[primary].guard])
    beside = [name for metric in asked for name in known[metric].beside]
    measured = tuple(dict.fromkeys([*asked, *(name for name in known if name in beside)]))
    metrics = {name: known[name] for name in (*measured, *evaluate.added_metrics())}
    if usual_lag(metrics) is None and (lag := usual_lag(of_recipe)):
        measured += (lag,)
    margins = {name: margins[name] for name in metrics}
    return Goals(asked, measured, metrics, objectives, constraints, guard, margins)


def bounds_the_worse(bounds: Bounds, metric: Metric) -> bool:
    """Whether they set a limit on the side on which the metric gets worse."""
    limit = bounds.min if metric.direction == "max" else bounds.max
    return limit is not None or bounds.within is not None


def _named_metrics(root: Node, evaluate: Evaluate, known: Mapping[str, Metric]) -> list[str]:
    section, search = root.section("evaluate"), root.section("search")
    written = [(n, section.nearest(["metrics", i])[0]) for i, n in enumerate(evaluate.metrics)]
    primary = [(evaluate.primary, section.value["primary"])] if evaluate.primary is not None else []
    constraints = search.section("constraints").value
    written += [*primary, *search.section("objectives").value.items(), *constraints.items()]
    for name, node in (*written, *section.section("margins").value.items()):
        if name not in known:
            raise node.error(f"{name} is not a metric; {suggest(name, known)}")
    relative = [
        (name, within) for name, node in constraints.items() if (within := node.get("within"))
    ]
    for name, node in (*primary, *relative):
        if not known[name].direction and node.value is not None:
            remedy = "give it a min or a max" if name in dict(relative) else "choose another metric"
            raise node.error(f"neither more nor less of it is better; {remedy}")
    return [name for name, _ in written]


def read_headline(
    root: Node, evaluate: Evaluate, variants: Sequence[Variant], standard: bool
) -> list[str]:
    """By default, those that are set against the first, or all of a recipe's `standard` ones."""
    compared = [variant.name for variant in variants if variant.against or len(variants) == 1]
    if evaluate.headline is None:
        first = (variant.name for variant in variants if variant.against == variants[0].name)
        return compared if standard or len(variants) == 1 else list(first)
    names = list(map(normal_name, evaluate.headline))
    for index, name in enumerate(names):
        if name not in compared:
            problem = f"there is no such variant; {suggest(name, compared)}"
            if name == variants[0].name:
                problem = (
                    f"this is the baseline; name what is set against it: {', '.join(compared)}"
                )
            raise root.nearest(["evaluate", "headline", index])[0].error(problem)
    return names
