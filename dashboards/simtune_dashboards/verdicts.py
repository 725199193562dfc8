"""Comparisons in plain words, as tables and as rows; and the Pareto front."""

import collections
from collections.abc import Sequence
from typing import Any

from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.comparison import Comparison, is_tuned_on
from simtune.comparing.curves import Curve, latency_axis, metrics_of, with_role
from simtune.evidence.inference import ALPHA
from simtune.evidence.pareto import pareto_front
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
    metric, estimate = comparison.declared, comparison.estimate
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


def _p(value: float | None) -> str:
    return UNDEFINED if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def in_words(comparisons: Sequence[Comparison]) -> list[tuple[str, str]]:
    """For each primary comparison: its verdict, and what its other metrics suggest."""
    lines, leads = [], collections.defaultdict(list)
    for each in comparisons:
        if not each.primary and each.setting is None and each.estimate and each.estimate.p <= ALPHA:
            value, interval = _figures(each)
            leads[each.curve, each.baseline].append(f"{each.declared.label} {value} ({interval})")
    for each in (each for each in comparisons if each.primary):
        others = ", ".join(leads[each.curve, each.baseline]) if each.estimate else ""
        more = others and f"Exploratory, with intervals that leave out 0: {others}."
        lines.append((_sentence(each), more))
    return lines


def _sentence(each: Comparison) -> str:
    ours, theirs, label = each.curve.name, each.baseline.name, each.declared.label
    if each.estimate is None:
        return f"{ours} and {theirs} cannot be compared on {label}: {each.obstacle}."
    seeds = "One seed" if each.seeds == 1 else f"These {each.seeds} seeds"
    opening = _OPENINGS[each.verdict].format(ours=ours, theirs=theirs, seeds=seeds)
    value, interval = _figures(each)
    chance = f"p = {_p(each.adjusted_p)}".replace("= <", "< ")
    return f"{opening}: {label} {value} ({interval}, {chance}) at {_where(each)}."


def covered(noises: Sequence[tuple[bool, bool]]) -> str:
    """What intervals cover, given for each whether it has the noise of sentences and of seeds."""
    parts = [
        name if all(has) else f"{name} where {condition}"
        for name, condition, has in (
            ("sentences", "they have scores", [each[0] for each in noises]),
            ("seeds", "there are several", [each[1] for each in noises]),
        )
        if any(has) or not noises
    ]
    return f"{parts[0]} only" if len(parts) == 1 else " and ".join(parts)


def method(comparisons: Sequence[Comparison]) -> str:
    primary = [each for each in comparisons if each.adjusted_p is not None]
    seeds = {each.seeds for each in primary}
    noises = [(each.resampled, each.seeds > 1) for each in comparisons if each.estimate]
    text = f"Intervals are 95%, over {covered(noises)}."
    if any(is_tuned_on(each.curve) for each in comparisons):
        text += " A search chose by these very sentences, so verdicts need a test set."
    if len(primary) > 1:
        text += " Verdicts and p are Holm-corrected within a sweep, and intervals are not."
    if 1 in seeds:
        text += " With one seed, seed variance is unmeasured; add seeds for a verdict."
    if any(each.latencies is None for each in primary):
        text += " Equal settings need not mean equal latency."
    return text


def comparisons_table(comparisons: Sequence[Comparison], title: str) -> Table:
    texts = ["System", "Against", "Metric", "At", "Verdict"]
    rows, notes = [], {method(comparisons): None}
    for each in comparisons:
        ours, theirs = each.curve.name, each.baseline.name
        numbers = [*_figures(each), _p(each.adjusted_p)]
        rows.append([ours, theirs, each.declared.label, _where(each), each.verdict, *numbers])
        if each.obstacle:
            notes[f"{ours} and {theirs}: {each.obstacle}."] = None
    header = [*texts, "Difference", "95% interval", "p (Holm)"]
    return Table(title, header, rows, len(texts), list(notes))


def comparison_rows(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    return [
        {
            "system": each.curve.name,
            "against": each.baseline.name,
            "metric": each.metric,
            "setting": each.setting,
            "primary": each.primary,
            "verdict": each.verdict,
            "difference": each.estimate and each.estimate.value,
            "low": each.estimate and each.estimate.interval[0],
            "high": each.estimate and each.estimate.interval[1],
            "p": each.estimate and each.estimate.p,
            "p_holm": each.adjusted_p,
            "seeds": each.seeds,
            "latency_from": each.latencies and min(each.latencies),
            "latency_to": each.latencies and max(each.latencies),
            "obstacle": each.obstacle,
            "overrides": each.curve.record.overrides,
        }
        for each in comparisons
    ]


def pareto_tables(curves: Sequence[Curve], comparability: Comparability) -> list[Table]:
    """The points that no other beats on quality, latency and hallucination at once."""
    metrics, found = metrics_of(curves), []
    quality, hallucination = (with_role(metrics, role) for role in ("quality", "hallucination"))
    wanted = filter(None, [quality, latency_axis(curves), hallucination])
    names = [name for name in wanted if any(curve.has(name) for curve in curves)]
    labels = [metrics[name].label for name in names]
    signs = [-1 if metrics[name].direction == "max" else 1 for name in names]
    whole = [curve for curve in curves if len(names) > 1 and all(map(curve.has, names))]
    for group in comparability.groups(whole, names):
        points = [
            (curve.label(point), [curve.mean(point, name) for name in names])
            for curve in group
            for point in curve.points
        ]
        if len(points) < 2:
            continue
        front = pareto_front([[s * v for s, v in zip(signs, p, strict=True)] for _, p in points])
        rows = [
            [label, *(number([v], metrics[name]) for name, v in zip(names, values, strict=True))]
            for label, values in sorted((points[i] for i in front), key=lambda point: point[1][1])
        ]
        note = f"{len(front)} of {len(points)} results, by their means and regardless of noise."
        title = f"Pareto front over {', '.join(labels)}{scope(group, whole)}"
        found.append(Table(title, ["System", *labels], rows, 1, [note]))
    return found
