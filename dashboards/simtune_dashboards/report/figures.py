"""What each figure shows, apart from the library that draws it."""

import collections
import statistics
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.curves import Curve, latency_axis, metrics_of, records_of
from simtune.evidence.differences import Sample
from simtune.evidence.inference import Estimate
from simtune_dashboards.verdicts import covered

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which readers who are colour-blind can tell apart."""


@dataclass(frozen=True)
class Line:
    name: str
    x: list[float]
    y: list[float]
    margins: list[float] | None
    colour: int
    dash: int

    @property
    def label(self) -> list[str]:
        """Its name in rows that fit beside a figure, with nothing left out."""
        return textwrap.wrap(self.name, 48, drop_whitespace=False)

    @property
    def band(self) -> tuple[list[float], list[float]]:
        pairs = list(zip(self.y, self.margins or (), strict=True))
        return [y - margin for y, margin in pairs], [y + margin for y, margin in pairs]


@dataclass(frozen=True)
class Figure:
    name: str
    x_label: str | None
    """None where each line is one system's single value, and the systems stand side by side."""
    y_label: str
    lines: list[Line]
    caption: str


def _styles(curves: Sequence[Curve]) -> dict[Curve, tuple[int, int]]:
    """On a grid, a colour for each place and a dash for each variant."""
    places = list(dict.fromkeys((id(curve.record), curve.place) for curve in curves))
    variants = list(dict.fromkeys(curve.variant for curve in curves))
    if 1 < len(places) <= len(COLOURS) and 1 < len(variants) <= 4 and len(curves) > 4:
        return {
            c: (places.index((id(c.record), c.place)), variants.index(c.variant)) for c in curves
        }
    return {curve: divmod(index, len(COLOURS))[::-1] for index, curve in enumerate(curves)}


def metric_figures(curves: Sequence[Curve], comparability: Comparability) -> Iterator[Figure]:
    """Each metric against latency, or system by system where they all wait alike."""
    metrics, axis, styles = metrics_of(curves), latency_axis(curves), _styles(curves)
    sentences = comparability.sentences
    if not any(axis and curve.has(axis) and len(curve.points) > 1 for curve in curves):
        axis = None
    for name, metric in metrics.items():
        if name == axis or metric.direction is None or metric.role == "check":
            continue
        measured = [curve for curve in curves if curve.has(name)]
        for group in comparability.groups(measured, [name, *filter(None, [axis])]):
            placed = {c: sentences.sample(c, name) for c in group if axis is None or c.has(axis)}
            lines = [x for c, own in placed.items() for x in _lines(c, name, own, axis, styles[c])]
            noises = [(own.sentences > 0, not own.fixed) for own in placed.values()]
            known = [noise for noise in noises if any(noise)]
            caption = metric.label + scope(group, measured)
            caption += f", with 95% intervals over {covered(known)}." if known else "."
            if unplaced := [curve.name for curve in group if curve not in placed]:
                caption += f" Left out for want of a latency: {', '.join(unplaced)}."
            if lines:
                yield Figure(name, axis and metrics[axis].label, metric.label, lines, caption)


def _lines(
    curve: Curve, metric: str, sample: Sample, axis: str | None, style: tuple[int, int]
) -> Iterator[Line]:
    draws = sample.draws * curve.record.metrics[metric].scale
    found = {point: Estimate.of(draws[..., index]) for index, point in enumerate(curve.points)}
    noise_known = sample.sentences or not sample.fixed

    def line(name: str, x: list[float], estimates: Sequence[Estimate]) -> Line:
        margins = [each.half_width() for each in estimates] if noise_known else None
        return Line(name, x, [each.value for each in estimates], margins, *style)

    if axis is None:
        yield from (line(curve.label(point), [0], [each]) for point, each in found.items())
    else:
        along = {point: curve.mean(point, axis) for point in curve.points}
        order = sorted(along, key=lambda point: (along[point], found[point].value))
        yield line(curve.name, [along[p] for p in order], [found[p] for p in order])


def analysis_figures(
    curves: Sequence[Curve], comparability: Comparability, at: float | None
) -> Iterator[Figure]:
    """The curves that analyses drew, at each system's point nearest `at`, over all seeds."""
    axis, sentences = latency_axis(curves), comparability.sentences
    figures: dict[str, dict[Curve, list[Line]]] = collections.defaultdict(dict)
    metrics: dict[str, set[str]] = collections.defaultdict(set)
    for index, curve in enumerate(curves):
        point = curve.nearest(axis, at)
        values: dict[tuple[str, str], dict[float, list[float]]] = collections.defaultdict(dict)
        rows = (row for seed in curve.seeds for row in point.rows[seed])
        for scoring in (scoring for row in rows for scoring in sentences.scorings(row)):
            for figure, lines in sentences.lines(scoring).items():
                metrics[figure] |= scoring.metrics.keys()
                for name, line in lines.items():
                    for x, y in line:
                        values[figure, name].setdefault(x, []).append(y)
        for (figure, name), by_x in values.items():
            own, xs = figures[figure].setdefault(curve, []), sorted(by_x)
            means, label = [statistics.fmean(by_x[x]) for x in xs], f"{curve.label(point)}: {name}"
            own.append(Line(label, xs, means, None, index % len(COLOURS), len(own)))
    known = (metric for record in records_of(curves) for metric in record.metrics.values())
    declared = {axes.name: axes for metric in known for axes in metric.figures}
    for figure, drawn in figures.items():
        axes = declared.get(figure)
        x_label, y_label = (axes.x_label, axes.y_label) if axes else ("", figure)
        for group in comparability.groups(list(drawn), sorted(metrics[figure])):
            caption = (
                f"{y_label}, by {x_label[:1].lower()}{x_label[1:]}{scope(group, list(drawn))}."
            )
            shown = group[:1] if axes and axes.shared else group
            yield Figure(figure, x_label, y_label, [x for c in shown for x in drawn[c]], caption)
