"""Comparisons in plain words, as tables and as rows; and the Pareto front."""

from collections.abc import Sequence
from typing import Any

from simtune.evidence.pareto import pareto_front
from simtune_dashboards.comparison import Comparison, is_primary
from simtune_dashboards.curves import Curve, latency_axis, metrics_of
from simtune_dashboards.tables import UNDEFINED, Table, number

_OPENINGS = {
    "helped": "{ours} helped, against {theirs}",
    "hurt": "{ours} hurt, against {theirs}",
    "ahead": "{ours} is ahead of {theirs} on these sentences, but one seed may be luck",
    "behind": "{ours} is behind {theirs} on these sentences, but one seed may be luck",
    "undecided": "{seeds} cannot tell {ours} from {theirs}",
}


def _figures(comparison: Comparison) -> tuple[str, str]:
    if comparison.estimate is None:
        return UNDEFINED, UNDEFINED
    metric, estimate = comparison.curve.record.metrics[comparison.metric], comparison.estimate
    value, low, high = (
        f"{round(each * metric.scale, metric.digits) + 0.0:+.{metric.digits}f}"
        for each in (estimate.value, *estimate.interval)
    )
    return value, f"{low} to {high}"


def _where(comparison: Comparison) -> str:
    if comparison.setting is not None:
        return comparison.setting
    if comparison.latencies is None:
        return "equal settings" if comparison.estimate else ""
    label = comparison.curve.record.metrics[latency_axis([comparison.curve]) or ""].label
    start, end = comparison.latencies
    ends = dict.fromkeys(f"{each:.2f}" for each in sorted(comparison.latencies))
    return f"{label} {(' to ' if start < end else ' and ').join(ends)}"


def _label(comparison: Comparison) -> str:
    return comparison.curve.record.metrics[comparison.metric].label


def _p(value: float | None) -> str:
    return UNDEFINED if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def in_words(comparisons: Sequence[Comparison]) -> list[tuple[str, str]]:
    """For each primary comparison: its verdict, and what its other metrics suggest."""
    lines = []
    for each in filter(is_primary, comparisons):
        ours, theirs = each.curve.name, each.baseline.name
        if each.estimate is None:
            lines.append(
                (f"{ours} and {theirs} cannot be compared on {_label(each)}: {each.obstacle}.", "")
            )
            continue
        seeds = "One seed" if each.seeds == 1 else f"These {each.seeds} seeds"
        opening = _OPENINGS[each.outcome].format(ours=ours, theirs=theirs, seeds=seeds)
        value, interval = _figures(each)
        chance = f"p {'' if (p := _p(each.adjusted_p))[0] == '<' else '= '}{p.replace('<', '< ')}"
        others = [
            "{} {} ({})".format(_label(other), *_figures(other))
            for other in comparisons
            if (other.curve, other.baseline, other.setting) == (each.curve, each.baseline, None)
            if other.estimate and other is not each and other.estimate.p <= 0.05
        ]
        lines.append(
            (
                f"{opening}: {_label(each)} {value} ({interval}, {chance}) at {_where(each)}.",
                f"Exploratory, with intervals that leave out 0: {', '.join(others)}."
                if others
                else "",
            )
        )
    return lines


def method(comparisons: Sequence[Comparison]) -> str:
    primary = [each for each in comparisons if each.adjusted_p is not None]
    seeds = {each.seeds for each in primary}
    single = all(each.curve.fixed and each.baseline.fixed for each in comparisons if each.estimate)
    covered = "sentences only" if single else "sentences and seeds"
    text = f"Intervals are 95%, over {covered}."
    if len(primary) > 1:
        text += " Verdicts and p are Holm-corrected within a sweep, and intervals are not."
    if 1 in seeds:
        text += " With one seed, seed variance is unmeasured; add seeds for a verdict."
    if any(each.latencies is None for each in primary):
        text += " Equal settings need not mean equal latency."
    return text


def comparisons_table(comparisons: Sequence[Comparison], title: str) -> Table:
    header = [
        "System",
        "Against",
        "Metric",
        "At",
        "Verdict",
        "Difference",
        "95% interval",
        "p (Holm)",
    ]
    rows = [
        [
            c.curve.name,
            c.baseline.name,
            _label(c),
            _where(c),
            c.outcome,
            *_figures(c),
            _p(c.adjusted_p),
        ]
        for c in comparisons
    ]
    obstacles = (
        f"{c.curve.name} and {c.baseline.name}: {c.obstacle}." for c in comparisons if c.obstacle
    )
    return Table(title, header, rows, 5, [method(comparisons), *dict.fromkeys(obstacles)])


def comparison_rows(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    return [
        {
            "system": each.curve.name,
            "against": each.baseline.name,
            "metric": each.metric,
            "setting": each.setting,
            "primary": is_primary(each),
            "verdict": each.outcome,
            "difference": each.estimate and each.estimate.value,
            "low": each.estimate and each.estimate.interval[0],
            "high": each.estimate and each.estimate.interval[1],
            "p": each.estimate and each.estimate.p,
            "p_holm": each.adjusted_p,
            "seeds": each.seeds,
            "latency_from": each.latencies and min(each.latencies),
            "latency_to": each.latencies and max(each.latencies),
            "obstacle": each.obstacle,
        }
        for each in comparisons
    ]


def pareto_table(curves: Sequence[Curve]) -> Table | None:
    """The points that no other beats on quality, latency and hallucination at once."""
    metrics = metrics_of(curves)
    names = [name for name in ("bleu", latency_axis(curves), "hr") if name and name in metrics]
    points = [
        (curve.label(point), [curve.mean(point, name) or 0 for name in names])
        for curve in curves
        if all(map(curve.has, names))
        for point in curve.points
    ]
    if len(names) < 2 or len(points) < 2:
        return None
    signs = [-1 if metrics[name].direction == "max" else 1 for name in names]
    front = pareto_front([[s * v for s, v in zip(signs, p, strict=True)] for _, p in points])
    rows = [
        [label, *(number([v], metrics[name]) for name, v in zip(names, values, strict=True))]
        for label, values in sorted((points[i] for i in front), key=lambda point: point[1][1])
    ]
    labels = [metrics[name].label for name in names]
    note = f"{len(front)} of {len(points)} results, by their means and regardless of noise."
    return Table(f"Pareto front over {', '.join(labels)}", ["System", *labels], rows, 1, [note])
