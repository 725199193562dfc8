"""What each figure shows, apart from the library that draws it."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simtune.evidence.inference import Estimate
from simtune_dashboards.curves import Curve, latency_axis, metrics_of
from simtune_dashboards.sentences import Sentences

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which readers who are colour-blind can tell apart."""
_ANALYSES = {
    "perturbation": ("Words before the insertion", "BLEU against the unperturbed output"),
    "unknown_chrf": ("Sentence chrF", "Sentences %"),
    "unknown_people": ("People's score of the labelled translation", "Sentences %"),
}


@dataclass(frozen=True)
class Line:
    name: str
    x: list[float]
    y: list[float]
    margins: list[float] | None
    colour: int
    dash: int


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


def metric_figures(curves: Sequence[Curve], sentences: Sentences) -> Iterator[Figure]:
    """Each metric against latency, or system by system where they all wait alike."""
    metrics, axis, styles = metrics_of(curves), latency_axis(curves), _styles(curves)
    if not any(axis and curve.has(axis) and len(curve.points) > 1 for curve in curves):
        axis = None
    covered = (
        "sentences and seeds"
        if not any(curve.fixed for curve in curves)
        else "sentences, and seeds where there are several"
    )
    for name, metric in metrics.items():
        if name == axis or metric.direction is None or name == "empty":
            continue
        lines, unplaced = [], []
        for curve in (curve for curve in curves if curve.has(name)):
            draws = sentences.draws(curve, name, curve.seeds) * metric.scale
            found = [Estimate.of(draws[..., index]) for index in range(len(curve.points))]
            if axis is None:
                lines += [
                    Line(curve.label(point), [0], [each.value], [each.margin()], *styles[curve])
                    for point, each in zip(curve.points, found, strict=True)
                ]
            elif curve.has(axis):
                along = [curve.mean(point, axis) or 0 for point in curve.points]
                x, y, margins = map(
                    list,
                    zip(
                        *sorted(
                            (a, e.value, e.margin()) for a, e in zip(along, found, strict=True)
                        ),
                        strict=True,
                    ),
                )
                lines.append(Line(curve.name, x, y, margins, *styles[curve]))
            else:
                unplaced.append(curve.name)
        caption = f"{metric.label}, with 95% intervals over {covered}."
        caption += f" Left out for want of a latency: {', '.join(unplaced)}." if unplaced else ""
        if lines:
            yield Figure(name, metrics[axis].label if axis else None, metric.label, lines, caption)


def analysis_figures(
    curves: Sequence[Curve], sentences: Sentences, at: float | None
) -> Iterator[Figure]:
    """The curves that analyses drew, at each system's point nearest `at`, over all seeds."""
    figures: dict[str, list[Line]] = collections.defaultdict(list)
    for index, curve in enumerate(curves):
        point = curve.nearest(latency_axis(curves), at)
        values: dict[tuple[str, str], dict[float, list[float]]] = collections.defaultdict(dict)
        for row in (row for seed in curve.seeds for row in point.rows[seed]):
            for figure, lines in sentences.lines(row).items():
                for name, line in lines.items():
                    for x, y in line:
                        values[figure, name].setdefault(x, []).append(y)
        for (figure, name), by_x in values.items():
            # People judged one fixed translation, so that figure is the same for every system.
            if figure != "unknown_people" or index == 0:
                dash = [key for key in values if key[0] == figure].index((figure, name))
                xs, colour = sorted(by_x), index % len(COLOURS)
                means = [statistics.fmean(by_x[x]) for x in xs]
                figures[figure].append(
                    Line(f"{curve.label(point)}: {name}", xs, means, None, colour, dash)
                )
    for figure, drawn in figures.items():
        x_label, y_label = _ANALYSES.get(figure, ("", figure))
        yield Figure(
            figure, x_label, y_label, drawn, f"{y_label}, by {x_label[:1].lower()}{x_label[1:]}."
        )
