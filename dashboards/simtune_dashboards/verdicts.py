"""Comparisons as text, as tables and as rows."""

import collections
from collections.abc import Sequence
from typing import Any

from simtune.comparing.comparability import Comparability
from simtune.comparing.comparison import Comparison, compare, is_tuned_on
from simtune.comparing.curves import all_curves
from simtune.evidence.looks import ALPHA
from simtune.stored import Home, SweepRecord
from simtune_dashboards.tables import UNDEFINED, Table
from simtune_dashboards.wording import (
    Figures,
    interval_level,
    next_step,
    sentence,
    stands_out,
    where,
)


def in_words(comparisons: Sequence[Comparison]) -> list[tuple[str, str]]:
    """For each primary comparison: its verdict, and what would decide it."""
    return [(sentence(each), next_step(each)) for each in comparisons if each.primary]


def leads(comparisons: Sequence[Comparison]) -> list[str]:
    """For each primary comparison, the other metrics whose 95% intervals leave out 0."""
    found = collections.defaultdict(list)
    for each in comparisons:
        if not each.primary and each.setting is None and stands_out(each):
            figures = Figures.of(each)
            found[each.pair].append(f"{each.declared.label} {figures.value} ({figures.interval})")
    return [
        f"Exploratory, for {each.curve.title} against {each.baseline.title}: "
        f"{', '.join(found[each.pair])}."
        for each in comparisons
        if each.primary and each.verdict != "unfinished" and found[each.pair]
    ]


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


def coverage(comparisons: Sequence[Comparison]) -> str:
    noises = [(each.sentences > 0, each.seeds > 1) for each in comparisons if each.estimate]
    return f"Intervals cover the noise of {covered(noises)}."


def method(comparisons: Sequence[Comparison]) -> str:
    tested = [each for each in comparisons if each.decision and each.estimate]
    text = coverage(comparisons)
    if any(is_tuned_on(each.curve) for each in comparisons):
        text += " A search chose by these very sentences, so verdicts need a test set."
    if any(interval_level(each) < ALPHA for each in tested):
        text += (
            " Those of verdicts are wider than 95%, to allow for all of the sweep's comparisons "
            "and for each look at them."
        )
    if any(each.seeds == 1 for each in tested):
        text += " With one seed, seed variance is unmeasured; add seeds for a verdict."
    if any(each.latencies is None for each in tested):
        text += " Equal settings need not mean equal latency."
    return text


def _p(each: Comparison) -> float | None:
    return each.decision.adjusted_p if each.decision and each.estimate else None


def comparisons_table(comparisons: Sequence[Comparison], title: str) -> Table:
    texts = ["System", "Against", "Metric", "At", "Verdict"]
    rows, notes = [], {method(comparisons): None}
    for each in comparisons:
        ours, theirs, p = each.curve.title, each.baseline.title, _p(each)
        figures = vars(Figures.of(each)).values() if each.estimate else [UNDEFINED] * 3
        chance = UNDEFINED if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
        labels = [ours, theirs, each.declared.label, where(each), each.verdict]
        rows.append([*labels, *figures, str(each.seeds), chance])
        if each.obstacle and each.verdict != "unfinished":
            notes[f"{ours} and {theirs}: {each.obstacle}."] = None
    header = [*texts, "Difference", "Interval", "Confidence", "Seeds", "p (Holm)"]
    return Table(title, header, rows, len(texts), list(notes))


def all_comparisons(record: SweepRecord, home: Home, split: str | None = None) -> list[Comparison]:
    return compare(all_curves([record], split), Comparability(home), by_setting=True)


def verdict_rows(record: SweepRecord, home: Home) -> list[dict[str, Any]]:
    """For `simtune.results`."""
    return comparison_rows(all_comparisons(record, home))


def comparison_rows(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    return [_row(each) for each in comparisons]


def _row(each: Comparison) -> dict[str, Any]:
    estimate, decision, guard = each.estimate, each.decision, each.guard
    low, high = estimate.interval() if estimate else (None, None)
    tested = estimate.interval(interval_level(each)) if estimate and _p(each) else (None, None)
    guarded = guard and guard.difference.estimate
    return {
        "system": each.curve.name,
        "against": each.baseline.name,
        "metric": each.metric,
        "setting": each.setting,
        "primary": each.primary,
        "family": each.family,
        "verdict": each.verdict,
        "difference": estimate and estimate.value,
        "low": low,
        "high": high,
        "p": estimate and estimate.p,
        "p_holm": _p(each),
        "level": decision and decision.question.looks.level,
        "verdict_low": tested[0],
        "verdict_high": tested[1],
        "margin": decision and decision.question.margin,
        "guard": guard and guard.metric,
        "guard_difference": guarded and guarded.value,
        "seeds": each.seeds,
        "lost_seeds": each.lost,
        "latency_from": each.latencies and min(each.latencies),
        "latency_to": each.latencies and max(each.latencies),
        "obstacle": each.obstacle,
        "sentence": sentence(each) if each.primary else None,
        "advice": next_step(each) or None,
        "overrides": each.curve.record.overrides,
    }
