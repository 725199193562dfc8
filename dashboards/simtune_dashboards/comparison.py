"""Each system against its baseline: paired over seeds and sentences, and at equal latency."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtune.evidence.inference import ALPHA, Array, Estimate, holm
from simtune.evidence.latency import mean_difference, shared_range
from simtune.stored import SweepRecord
from simtune_dashboards.curves import Curve, latency_axis, metrics_of, records_of
from simtune_dashboards.pairing import baselines, pairs
from simtune_dashboards.sentences import Sentences
from simtune_dashboards.yardsticks import Yardsticks

_UNDEFINED = "it is undefined on some test set; --split picks one"
NEAR = 0.2
"""Curves that share no latency are still compared if their nearest points are this close."""


@dataclass(frozen=True)
class Comparison:
    curve: Curve
    baseline: Curve
    metric: str
    setting: str | None = None
    """The one setting that it is at, or None for the whole curve."""
    estimate: Estimate | None = None
    obstacle: str | None = None
    """Why there is no estimate."""
    latencies: tuple[float, float] | None = None
    """The range that it covers. If there is none, the gap's ends, the larger first."""
    resampled: bool = False
    """Whether the estimate covers the noise of the sentences."""
    primary: bool = False
    adjusted_p: float | None = None
    """Only a primary comparison has one."""

    @property
    def seeds(self) -> int:
        """On the side that has fewer."""
        if not self.baseline.points:
            return 0
        if self.curve.fixed and self.baseline.fixed:
            return 1
        fewest = min(len(self.curve.seeds), len(self.baseline.seeds))
        return min(fewest, self.estimate.seeds) if self.estimate else fewest

    @property
    def outcome(self) -> str:
        if self.estimate is None:
            return "not comparable"
        if self.adjusted_p is None:
            return "exploratory"
        if self.adjusted_p > ALPHA:
            return "undecided"
        way = self.curve.record.objectives.get(self.metric)
        way = way or self.curve.record.metrics[self.metric].direction
        better = (self.estimate.value > 0) == (way == "max")
        if self.seeds == 1:
            return "ahead" if better else "behind"
        return "helped" if better else "hurt"


def primary_metric(record: SweepRecord) -> str | None:
    """The one named, else the first objective, else BLEU: by round trip, without references."""
    tests = [row for model in record.finals for row in model.rows if row.split != "valid"]
    quality = [
        n for n in ("bleu", "bleu_round_trip") if any(r.metrics.get(n) is not None for r in tests)
    ]
    directed = [name for name, metric in record.metrics.items() if metric.direction]
    return record.primary or next(iter([*record.objectives, *quality, *directed]), None)


def is_tuned_on(curve: Curve) -> bool:
    """Whether its rows are those by which a search chose, and so flatter the winners."""
    return bool(curve.record.trials) and curve.points[0].rows[curve.seeds[0]][0].split == "valid"


def compare(curves: Sequence[Curve], yardsticks: Yardsticks, by_setting: bool) -> list[Comparison]:
    """Primary comparisons are Holm-corrected within their sweep. Those across sweeps explore."""
    primaries = {id(record): primary_metric(record) for record in records_of(curves)}
    found: list[Comparison] = []
    families = collections.defaultdict[int, dict[int, float]](dict)
    for curve, baseline in pairs(curves):
        primary = primaries[id(curve.record)]
        for each in _compare_pair(curve, baseline, primary, yardsticks, by_setting):
            decides = each.metric == primary and each.setting is None and not is_tuned_on(curve)
            if decides and each.estimate:
                families[id(curve.record)][len(found)] = each.estimate.p
            found.append(replace(each, primary=decides))
    for family in families.values():
        for index, p in zip(family, holm(list(family.values())), strict=True):
            found[index] = replace(found[index], adjusted_p=p)
    for curve, baseline in baselines(curves).items():
        if curve.record is not baseline.record:
            primary = primaries[id(curve.record)]
            found += _compare_pair(curve, baseline, primary, yardsticks, by_setting=False)
    return found


def _compare_pair(
    curve: Curve, baseline: Curve, primary: str | None, yardsticks: Yardsticks, by_setting: bool
) -> Iterator[Comparison]:
    if not baseline.points:
        absent = "the latter has no result at this place on the grid"
        yield from [Comparison(curve, baseline, primary, obstacle=absent)] if primary else []
        return
    directed = [name for name, metric in metrics_of([curve]).items() if metric.direction]
    sentences, counts = (
        yardsticks.sentences,
        collections.Counter(p.setting for p in baseline.points),
    )
    theirs = {p.setting: j for j, p in enumerate(baseline.points) if counts[p.setting] == 1}
    matched = [(i, theirs[p.setting]) for i, p in enumerate(curve.points) if p.setting in theirs]
    for metric in dict.fromkeys(filter(None, [primary, *directed])):
        whole = Comparison(curve, baseline, metric)
        if not (curve.has(metric) and baseline.has(metric)):
            yield from [replace(whole, obstacle=_UNDEFINED)] * (metric == primary)
            continue
        if obstacle := yardsticks.obstacle(curve, baseline, metric):
            yield replace(whole, obstacle=obstacle)
            continue
        values = _paired_draws(curve, baseline, metric, sentences)
        resampled = all(sentences.can_resample(side, metric) for side in (curve, baseline))
        whole = replace(whole, resampled=resampled)
        if whole.seeds == 1 and not resampled:
            yield replace(
                whole, obstacle="with one seed and no sentence scores, its noise is unknown"
            )
            continue
        yield _whole_curve(whole, values, matched, yardsticks)
        for i, j in matched if by_setting and len(curve.points) > 1 else ():
            estimate = Estimate.of(values[0][..., i] - values[1][..., j])
            yield replace(whole, setting=curve.points[i].setting, estimate=estimate)


def _paired_draws(curve: Curve, baseline: Curve, metric: str, sentences: Sentences) -> list[Array]:
    """Seed by seed. A system that has only one seed meets each of the other's."""
    sides = curve, baseline
    count = max(len(side.seeds) for side in sides)
    if min(len(side.seeds) for side in sides) == 1:
        seeds = [side.seeds * (count // len(side.seeds)) for side in sides]
    elif len(common := [seed for seed in curve.seeds if seed in baseline.seeds]) > 1:
        seeds = [common, common]
    else:
        seeds = [side.seeds[: min(len(each.seeds) for each in sides)] for side in sides]
    return [sentences.draws(side, metric, own) for side, own in zip(sides, seeds, strict=True)]


def _whole_curve(
    comparison: Comparison,
    values: Sequence[Array],
    matched: Sequence[tuple[int, int]],
    yardsticks: Yardsticks,
) -> Comparison:
    curve, baseline = comparison.curve, comparison.baseline
    axis = latency_axis([curve])
    measured = axis is not None and curve.has(axis) and baseline.has(axis)
    if axis is None or not measured or curve.record.metrics[comparison.metric].latency:
        if len(curve.points) == len(baseline.points) == 1:
            matched = [(0, 0)]
        if not matched:
            return replace(comparison, obstacle="they share no setting")
        gaps = [values[0][..., i] - values[1][..., j] for i, j in matched]
        return replace(comparison, estimate=Estimate.of(np.mean(gaps, axis=0)))
    if obstacle := yardsticks.obstacle(curve, baseline, axis):
        return replace(comparison, obstacle=obstacle)
    ours, theirs = _paired_draws(curve, baseline, axis, yardsticks.sentences)
    starts, ends = shared_range(ours[:, 0], theirs[:, 0])
    worst = int((starts - ends).argmax())
    # AP runs from 0 to 1, where the other measures count words.
    if starts[worst] - ends[worst] > (NEAR / 10 if axis.startswith("ap") else NEAR):
        nearest = f"{curve.record.metrics[axis].label} {ends[worst]:.2f} and {starts[worst]:.2f}"
        some = " in some seed" if (starts <= ends).any() else ""
        return replace(
            comparison, obstacle=f"they share no latency{some} (the nearest are {nearest})"
        )
    start, end = float(starts.mean()), float(ends.mean())
    estimate = Estimate.of(mean_difference((ours, values[0]), (theirs, values[1])))
    return replace(comparison, estimate=estimate, latencies=(start, end))
