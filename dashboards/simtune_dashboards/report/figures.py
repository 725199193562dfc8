"""What each figure shows, apart from the library that draws it."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.text import Text

from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.curves import Curve, latency_axis, metrics_of, records_of
from simtune.evidence.differences import Sample
from simtune.evidence.inference import Estimate
from simtune.recipe import Metric
from simtune_dashboards.glossary import better, heading, in_full
from simtune_dashboards.published import UNTESTED, Cited, among, citations
from simtune_dashboards.verdicts import covered

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which readers who are colour-blind can tell apart."""
DASHES, _MOST_AROUND, _CITED_COLOUR = 4, 2, "#666666"
_Bounds = tuple[float | None, float | None]
_ByX = dict[float, dict[int, list[float]]]
"""For each x and seed, a value from each test set."""


@dataclass(frozen=True)
class Style:
    colour: str
    dash: int
    marker: int
    """Markers are hollow and differ in shape, so that one that lies on another hides nothing."""
    cited: bool = False
    """Its markers are then small and filled."""

    @staticmethod
    def of(index: int) -> "Style":
        turn, colour = divmod(index, len(COLOURS))
        return Style(COLOURS[colour], (index + turn) % DASHES, index)


@dataclass(frozen=True)
class Line:
    name: str
    x: list[float] | None
    """None for a single value that has no place on the x axis."""
    y: list[float]
    margins: list[float] | None
    style: Style
    bounds: _Bounds
    joined: bool = True
    """Whether a line joins its points. If not, each has a bar in place of the band."""

    @property
    def band(self) -> tuple[list[float], list[float]]:
        """Within the values that the metric can have."""
        y, margins = np.array(self.y), np.array(self.margins or 0)
        return np.clip(y - margins, *self.bounds).tolist(), np.clip(
            y + margins, *self.bounds
        ).tolist()

    @property
    def bars(self) -> list[list[float]]:
        """How far the band reaches down and up."""
        return [np.abs(np.subtract(end, self.y)).tolist() for end in self.band]


@dataclass(frozen=True)
class Figure:
    name: str
    x_label: str | None
    """None where each line is one system's single value, and the systems stand side by side."""
    y_label: str
    lines: list[Line]
    caption: str
    curves: Sequence[Curve]
    ticks: Sequence[str] = ()
    """Where x is no number, the names of the places 0, 1, 2 and so on."""

    def place(self, x: float) -> float | str:
        return self.ticks[round(x)] if self.ticks else x

    def sized_lines(self) -> Iterator[tuple[Line, float]]:
        """Each with a factor for its markers, which stand around those of a line that it hides."""
        depths: collections.Counter[object] = collections.Counter()
        for line in self.lines:
            spots = tuple(line.x or ()), tuple(line.y)
            yield line, 0.8 if line.style.cited else 1 + 0.75 * min(depths[spots], _MOST_AROUND)
            depths[spots] += 1


def wrapped(text: str, width: int) -> list[str]:
    """In rows of this many letters, of which a Chinese one counts twice."""
    return [row.plain.rstrip() for row in Text(text).wrap(Console(), width, overflow="fold")]


def styles_of(curves: Sequence[Curve]) -> dict[Curve, Style]:
    """On a grid, a colour for each place and a dash for each variant."""
    places = list(dict.fromkeys((id(curve.record), curve.place) for curve in curves))
    variants = list(dict.fromkeys(curve.variant for curve in curves))
    if 1 < len(places) <= len(COLOURS) and 1 < len(variants) <= DASHES and len(curves) > 4:
        return {
            c: Style(COLOURS[places.index((id(c.record), c.place))], variants.index(c.variant), n)
            for n, c in enumerate(curves)
        }
    return {curve: Style.of(index) for index, curve in enumerate(curves)}


def metric_figures(
    curves: Sequence[Curve], comparability: Comparability, cited: Sequence[Cited] = ()
) -> Iterator[Figure]:
    """Each metric against latency, or system by system where they all wait alike."""
    metrics, axis, styles = metrics_of(curves), latency_axis(curves), styles_of(curves)
    sentences = comparability.sentences
    lengths = [len(curve.points) for curve in curves if axis and curve.has(axis)]
    if not lengths or max(lengths + [len(each.timed(axis)) for each in cited]) < 2:
        axis = None
    styles_of_cited = {
        each: Style(_CITED_COLOUR, (2 + n) % DASHES, n, cited=True) for n, each in enumerate(cited)
    }
    # An offline system's latency is only the length of its sources.
    offline = set(filter(sentences.is_offline, curves))
    for name, metric in metrics.items():
        if name == axis or metric.direction is None or metric.role == "check":
            continue
        measured = [c for c in curves if c.has(name) and not (metric.latency and c in offline)]
        for group in comparability.groups(measured, [name, *filter(None, [axis])]):
            timed = {c for c in group if axis and c.has(axis) and c not in offline}
            samples = {curve: sentences.sample(curve, name) for curve in group}
            lines = [
                line
                for c, own in samples.items()
                for line in _lines(c, name, own, axis if c in timed else None, styles[c])
            ]
            along = metrics[axis] if axis and timed else None
            caption = _caption(metric, along, scope(group, measured), list(samples.values()), lines)
            x_label = heading(along) if along else None
            quoted = [c for c in among(cited, group) if any(name in r.numbers for r in c.rows)]
            for each in quoted:
                lines += _cited_lines(each, name, axis if along else None, styles_of_cited[each])
            caption += _cited_caption(quoted, lines, along)
            yield Figure(name, x_label, heading(metric), lines, caption, group)


def _caption(
    metric: Metric, axis: Metric | None, of: str, samples: Sequence[Sample], lines: Sequence[Line]
) -> str:
    against = f" against {in_full(axis)}" if axis else " of each system"
    text = f"{heading(metric)}{against}{of}. A {better(metric.direction)} {metric.label} is better."
    if axis and any(line.x is None for line in lines):
        text += " A line without markers is a system that is offline, or has no measured latency."
    noises = [(own.sentences > 0, not own.fixed) for own in samples]
    if known := [noise for noise in noises if any(noise)]:
        text += f" {'Bands' if axis else 'Bars'} are 95% intervals over {covered(known)}."
    if any(not np.allclose(line.bars, line.margins) for line in lines if line.margins):
        text += f" They are cut off where {metric.label} can go no further."
    return text


def _cited_lines(cited: Cited, metric: str, axis: str | None, style: Style) -> Iterator[Line]:
    def line(name: str, x: list[float] | None, y: list[float]) -> Line:
        return Line(name, x, y, None, style, (None, None))

    timed = cited.timed(axis)
    if axis and (own := [row.numbers for row in timed if metric in row.numbers]):
        yield line(cited.title, *([float(each[n]) for each in own] for n in (axis, metric)))
    for row in (row for row in cited.rows if metric in row.numbers and row not in timed):
        yield line(cited.title_at(row), None, [float(row.numbers[metric])])


def _cited_caption(cited: Sequence[Cited], lines: Sequence[Line], axis: Metric | None) -> str:
    if not cited:
        return ""
    text = f" Cited systems are dark grey. {UNTESTED}"
    if axis and any(line.style.cited and line.x is None for line in lines):
        text += f" One without a published {axis.label} is a level line."
    return " ".join([text, *citations(cited)])


def _lines(
    curve: Curve, metric: str, sample: Sample, axis: str | None, style: Style
) -> Iterator[Line]:
    declared = curve.record.metrics[metric]
    draws = sample.draws * declared.scale
    low, high = (None if end is None else end * declared.scale for end in declared.bounds)
    found = {point: Estimate.of(draws[..., index]) for index, point in enumerate(curve.points)}
    noise_known = sample.sentences or not sample.fixed

    def line(name: str, x: list[float] | None, estimates: Sequence[Estimate]) -> Line:
        margins = [each.half_width() for each in estimates] if noise_known else None
        return Line(name, x, [each.value for each in estimates], margins, style, (low, high))

    if axis is None:
        yield from (line(curve.title_at(point), None, [each]) for point, each in found.items())
    else:
        along = {point: curve.mean(point, axis) for point in curve.points}
        order = sorted(along, key=lambda point: (along[point], found[point].value))
        yield line(curve.title, [along[p] for p in order], [found[p] for p in order])


def analysis_figures(
    curves: Sequence[Curve], comparability: Comparability, at: float | None
) -> Iterator[Figure]:
    """The curves that analyses drew, at each system's point nearest `at`, over all seeds."""
    axis, sentences = latency_axis(curves), comparability.sentences
    figures: dict[str, dict[Curve, list[Line]]] = collections.defaultdict(dict)
    metrics: dict[str, set[str]] = collections.defaultdict(set)
    known = (metric for record in records_of(curves) for metric in record.metrics.values())
    declared = {axes.name: axes for metric in known for axes in metric.figures}
    for index, curve in enumerate(curves):
        point = curve.nearest(axis, at)
        values: dict[tuple[str, str], _ByX] = collections.defaultdict(dict)
        rows = ((seed, row) for seed in curve.seeds for row in point.rows[seed])
        for seed, scoring in ((s, each) for s, row in rows for each in sentences.scorings(row)):
            for figure, lines in sentences.lines(scoring).items():
                metrics[figure] |= scoring.metrics.keys()
                for name, line in lines.items():
                    for x, y in line:
                        values[figure, name].setdefault(x, {}).setdefault(seed, []).append(y)
        for (figure, name), by_x in values.items():
            own = figures[figure].setdefault(curve, [])
            style = Style(Style.of(index).colour, len(own) % DASHES, index)
            label = f"{curve.title_at(point)}: {name}"
            bounds = declared[figure].bounds if figure in declared else (None, None)
            own.append(_over_seeds(label, by_x, curve.fixed, style, bounds))
    for figure, drawn in figures.items():
        axes = declared.get(figure)
        x_label, y_label = (axes.x_label, axes.y_label) if axes else ("", figure)
        for group in comparability.groups(list(drawn), sorted(metrics[figure])):
            shown = group[:1] if axes and axes.shared else group
            own = [line for curve in shown for line in drawn[curve]]
            caption = (
                f"{y_label}, by {x_label[:1].lower()}{x_label[1:]}{scope(group, list(drawn))}."
            )
            if any(line.margins for line in own):
                caption += " Bands are 95% intervals over seeds only."
            yield Figure(figure, x_label, y_label, own, caption, shown)


def _over_seeds(name: str, by_x: _ByX, fixed: bool, style: Style, bounds: _Bounds) -> Line:
    """It has a band if several seeds reach each of its points."""
    xs = sorted(by_x)
    found = [Estimate.of(np.array([[statistics.fmean(ys)] for ys in by_x[x].values()])) for x in xs]
    known = not fixed and all(each.seeds > 1 for each in found)
    margins = [each.half_width() for each in found] if known else None
    return Line(name, xs, [each.value for each in found], margins, style, bounds)
