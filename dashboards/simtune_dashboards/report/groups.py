"""The report's figures and tables by sentence length and by a user's own groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.curves import Curve, Point, latency_axis, metrics_of, records_of
from simtune.comparing.groups import FEWEST_SENTENCES, Breakdown, breakdowns
from simtune.recipe import Metric
from simtune_dashboards.glossary import better, capital, heading
from simtune_dashboards.groups import GroupTables, rivals
from simtune_dashboards.naming import slug
from simtune_dashboards.report.figures import Figure, Line, Style, styles_of
from simtune_dashboards.tables import Table
from simtune_dashboards.verdicts import covered

MOST_DRAWN = 10
"""So many groups can be told apart in one column of a paper."""
_SPREAD = 0.6
"""The share of the way between two groups that the systems of one take up."""


def group_sections(
    curves: Sequence[Curve], checks: Comparability, columns: Sequence[str]
) -> dict[str, list[tuple[str, Table]]]:
    """Each table has one sweep, since another may have judged a metric in another way."""
    sections: dict[str, list[tuple[str, Table]]] = {"groups": [], "groups_in_full": []}
    for record in records_of(curves):
        found = breakdowns([curve for curve in curves if curve.record is record], checks)
        for each in found:
            tables = GroupTables(each, found, columns)
            stem = slug(f"{record.name} {each.split} by {each.grouping.name}")
            sections["groups"].append((stem, tables.overview()))
            more = {f"{stem}-all": tables.full(), f"{stem}-differences": tables.differences()}
            sections["groups_in_full"] += [(name, t) for name, t in more.items() if t.rows]
    return sections


def group_figures(
    curves: Sequence[Curve], checks: Comparability, at: float | None
) -> Iterator[Figure]:
    """Each metric over the groups, with each system at its point nearest `at`."""
    found, styles, axis = breakdowns(curves, checks), styles_of(curves), latency_axis(curves)
    several = len({breakdown.split for breakdown in found}) > 1
    for breakdown in found:
        places = {c: c.points.index(c.nearest(axis, at)) for c in breakdown.curves}
        systems = {c: (own, own.points[places[c]]) for c, own in breakdown.curves.items()}
        for name, metric in metrics_of(list(systems)).items():
            if metric.direction is None or metric.role == "check":
                continue
            measured = [curve for curve, (own, _) in systems.items() if own.has(name)]
            everyone = [curve for curve in rivals(breakdown, found) if curve.has(name)]
            for alike in checks.groups(measured, [name]):
                shown = {styles[curve]: systems[curve] for curve in alike}
                if figure := _figure(
                    breakdown, name, metric, shown, scope(alike, everyone or alike)
                ):
                    stem = figure.name + f"_{slug(breakdown.split)}" * several
                    yield replace(figure, name=stem, curves=alike)


def _figure(
    breakdown: Breakdown,
    name: str,
    metric: Metric,
    systems: Mapping[Style, tuple[Curve, Point]],
    of: str,
) -> Figure | None:
    grouping, sizes = breakdown.grouping, {g: len(own) for g, own in breakdown.members.items()}
    large = list(filter(breakdown.is_large, sizes))
    largest = sorted(large, key=lambda group: -sizes[group])[:MOST_DRAWN]
    groups, lines = [group for group in large if group in largest], []
    low, high = (None if end is None else end * metric.scale for end in metric.bounds)
    for index, (style, (curve, point)) in enumerate(systems.items()):
        shift = 0 if grouping.ordered else _SPREAD * ((index + 0.5) / len(systems) - 0.5)
        found = {
            place + shift: estimate
            for place, group in enumerate(groups)
            if (estimate := breakdown.estimate(curve, point, name, group))
        }
        y = [each.value * metric.scale for each in found.values()]
        margins = [each.half_width() * metric.scale for each in found.values()]
        line = Line(curve.title_at(point), list(found), y, margins, style, (low, high))
        lines += [replace(line, joined=grouping.ordered)] if found else []
    if not lines:
        return None
    noise = covered([(True, not curve.fixed) for curve, _ in systems.values()])
    marks = "Bands" if grouping.ordered and len(groups) > 1 else "Bars"
    caption = (
        f"{heading(metric)} by {grouping.title}, on the test set “{breakdown.split}”{of}. "
        f"A {better(metric.direction)} {metric.label} is better. {marks} are 95% intervals over "
        f"{noise}. Sentences: {', '.join(f'{sizes[group]:,}' for group in groups)}."
    )
    if len(groups) < len(large):
        caption += f" Only the {MOST_DRAWN} largest groups are drawn."
    elif len(large) < len(sizes):
        caption += f" Groups of fewer than {FEWEST_SENTENCES} sentences are left out."
    stem, x_label = f"{name}_by_{grouping.name}", capital(grouping.title)
    return Figure(stem, x_label, heading(metric), lines, caption, (), ticks=groups)
