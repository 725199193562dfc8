"""The report's first screen: what was asked, what was found, by how much, and what to do next."""

import collections
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from simtune._shared import with_role
from simtune.comparing.comparison import Comparison, is_tuned_on
from simtune.comparing.curves import Curve, latency_axis, metrics_of
from simtune.comparing.pairs import Pair
from simtune.comparing.readings import primary_metric
from simtune.recipe import Metric
from simtune.stored import SweepRecord
from simtune_dashboards import wording
from simtune_dashboards.glossary import better, counted, heading, in_full, listed
from simtune_dashboards.tables import describe_params, number

_MOST_FINDINGS, _MOST_STEPS, _LONGEST_SETTINGS = 3, 2, 140
_ANSWERS = {
    "helped": "Yes",
    "hurt": "No",
    "same": "No",
    "trade-off": "Yes, at a price",
    "ahead": "Perhaps",
    "behind": "Perhaps not",
    "undecided": "Not clear",
    "unfinished": "Too early to say",
    "exploratory": "Not tested",
    "not comparable": "Not known",
}
_STEPS = {
    "helped": "Read some of the translations, to see the gain for yourself. Then "
    "`simtune report` with `--paper DIR` writes the figures and tables for a paper.",
    "hurt": "Keep the baseline, or try other settings with a `search`.",
    "same": "Choose the simpler or the cheaper of the two.",
    "trade-off": "Decide whether the gain is worth the loss. A `search` with `constraints` looks "
    "for settings that avoid the loss.",
    "unfinished": "Let the sweep finish. If it has stopped, `simtune run` resumes it.",
    "not comparable": "Give both systems the same test sets and `evaluate` options, latencies that "
    "overlap, and several seeds. Then run the sweep again.",
    "exploratory": "For a verdict, name the variant in `evaluate.headline`.",
}


@dataclass(frozen=True)
class Amount:
    figures: wording.Figures
    reading: str
    """A word or two on what the difference means."""


@dataclass(frozen=True)
class Finding:
    comparison: Comparison
    answer: str
    """To the question, in a word or two."""
    headline: str
    basis: str
    amounts: dict[str, Amount]
    """By metric."""


@dataclass(frozen=True)
class Summary:
    question: str
    systems: list[tuple[str, str]]
    """Each one's name, with the settings that make it what it is."""
    findings: list[Finding]
    remark: str
    """On the comparisons that have no room here, or on why there is none."""
    metrics: dict[str, Metric]
    """The primary one comes first."""
    steps: list[tuple[str, str]]
    """Each with the systems that it is for, unless it is for all."""


def leading(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """For each two systems, that of their whole curves on the baseline's primary metric."""
    pairs: dict[Pair, list[Comparison]] = collections.defaultdict(list)
    for each in comparisons:
        if each.setting is None:
            pairs[each.pair].append(each)
    records = {id(pair.baseline.record): pair.baseline.record for pair in pairs}
    primaries = {key: primary_metric(record) for key, record in records.items()}
    return [
        next((each for each in own if each.metric == primaries[id(pair.baseline.record)]), own[0])
        for pair, own in pairs.items()
    ]


def summarise(
    record: SweepRecord, curves: Sequence[Curve], comparisons: Sequence[Comparison]
) -> Summary:
    """`record` is the first sweep."""
    ranked = sorted(leading(comparisons), key=_rank)
    if not ranked:
        return _without_comparisons(record, curves)
    first = ranked[0]
    asked = [each for each in ranked if each.metric == first.metric]
    shown = asked[:_MOST_FINDINGS]
    declared = first.curve.record.metrics
    guard = first.guard.metric if first.guard else first.declared.guard
    names = [first.metric, guard, *(with_role(declared, r) for r in ("quality", "hallucination"))]
    metrics = {name: declared[name] for name in names if name and name in declared}
    findings = [_finding(each, comparisons, metrics) for each in shown]
    rest = collections.Counter(each.verdict for each in ranked)
    rest -= collections.Counter(each.verdict for each in shown)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in rest.items())
    systems = dict.fromkeys(curve for each in shown for curve in (each.baseline, each.curve))
    return Summary(
        _question(asked),
        [(curve.title, _settings(curve) or "no change to the shared config") for curve in systems],
        findings,
        tally and f"The other comparisons are under Verdicts: {tally}.",
        metrics,
        _steps(shown),
    )


def _rank(each: Comparison) -> tuple[bool, ...]:
    aside = each.family != "headline" and not wording.is_across(each)
    return each.pair.identical, aside, each.verdict == "not comparable", each.verdict == "undecided"


def _question(asked: Sequence[Comparison]) -> str:
    first = asked[0]
    ours, theirs = (
        list(dict.fromkeys(getattr(each, side).title for each in asked))
        for side in ("curve", "baseline")
    )
    who = f"Do {listed(ours)}" if len(ours) <= 3 else f"Which of {len(ours)} systems"
    who = f"Does {ours[0]}" if len(ours) == 1 else who
    than = theirs[0] if len(theirs) == 1 else "their baselines"
    timed = " at equal latency" * any(e.latencies and len(e.curve.points) > 1 for e in asked)
    way = better(wording.direction(first))
    return f"{who} reach a {way} {in_full(first.declared)} than {than}{timed}?"


def _settings(curve: Curve) -> str:
    """Those that all of its models share."""
    cells = {cell.name for cell in curve.cells}
    own = [model.params for model in curve.record.finals if model.cell in cells] or [{}]
    shared = {k: v for k, v in own[0].items() if all(each.get(k) == v for each in own)}
    return textwrap.shorten(describe_params(shared), _LONGEST_SETTINGS, placeholder=" …")


def _finding(
    lead: Comparison, comparisons: Sequence[Comparison], metrics: dict[str, Metric]
) -> Finding:
    amounts = {
        each.metric: Amount(wording.Figures.of(each), _reading(each))
        for each in comparisons
        if wording.has_amount(lead) and each.pair == lead.pair and each.setting is None
        if each.estimate and each.metric in metrics
    }
    basis = f"{counted(lead.seeds, 'seed')}, at {wording.where(lead)}"
    answer = "No" if lead.pair.identical else _ANSWERS[lead.verdict]
    return Finding(lead, answer, wording.headline(lead), basis, amounts)


def _reading(each: Comparison) -> str:
    if each.verdict == "same":
        return "the same"
    if each.estimate and each.estimate.p == 1:
        return "no change"
    if each.decision and each.decision.reading:
        clear = each.decision.significant and each.verdict != "undecided"
        return wording.side(each) if clear else "may be luck"
    return f"looks {wording.side(each)}" if wording.stands_out(each) else "may be luck"


def _steps(shown: Sequence[Comparison]) -> list[tuple[str, str]]:
    steps: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for each in shown:
        steps[_step(each)][each.curve.title] = None
    named = [(listed(list(who)) if len(steps) > 1 else "", step) for step, who in steps.items()]
    return named[:_MOST_STEPS]


def _step(each: Comparison) -> str:
    if step := wording.next_step(each):
        return step
    if each.pair.identical:
        return "If the two should differ, check that their settings take effect."
    if each.verdict == "exploratory" and wording.is_across(each):
        return "For a verdict across sweeps, make both systems variants of one sweep."
    if is_tuned_on(each.curve):
        return "For a verdict, make the report on a test set."
    if each.verdict == "exploratory" and each.family:
        return "An ablation gets its verdict once the variant that it is set against has helped."
    return _STEPS[each.verdict]


def _without_comparisons(record: SweepRecord, curves: Sequence[Curve]) -> Summary:
    if not curves:
        question = f"Which settings are best for {record.name}?"
        return Summary(
            question, [], [], "No final model has a result yet.", {}, [("", _STEPS["unfinished"])]
        )
    curve, declared = curves[0], metrics_of(curves)
    names = [primary_metric(record), with_role(declared, "hallucination"), latency_axis(curves)]
    metrics = {name: declared[name] for name in names if name in declared and curve.has(name)}
    scores = []
    for name, metric in metrics.items():
        means = [curve.mean(point, name) for point in curve.points]
        ends = dict.fromkeys(number([end(means)], metric) for end in (min, max))
        scores.append(f" {heading(metric)}: {' to '.join(ends)}.")
    remark = f"There is no other system to compare it with.{''.join(scores)}"
    step = "To compare it with a change, list both under `variants` in the sweep file."
    return Summary(f"How well does {curve.title} do?", [], [], remark, metrics, [("", step)])
