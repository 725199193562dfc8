"""Each system against its baseline: paired over seeds and sentences, and at equal latency."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtune.evidence.inference import ALPHA, Array, Estimate, holm
from simtune.evidence.latency import mean_difference, shared_range
from simtune.stored import SweepRecord
from simtune_dashboards.curves import Curve, latency_axis, metrics_of, parts_of
from simtune_dashboards.sentences import Sentences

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


def pairs(curves: Sequence[Curve]) -> Iterator[tuple[Curve, Curve]]:
    """Each curve with those of its `against` variant at its own place on the grid.

    In a sweep of one variant, each is compared with the first.
    """
    for curve in curves:
        own = [other for other in curves if other.record is curve.record]
        if len({cell.variant for cell in curve.record.cells}) == 1 and curve is not own[0]:
            yield curve, own[0]
        rivals = [other for other in own if other.variant == curve.against]
        same = [other for other in rivals if other.place == curve.place]
        # A variant that sets an axis has left it, and meets every curve along it.
        along = [other for other in rivals if _agree(other.place, curve.place)]
        absent = (
            [Curve(curve.record, curve.against, curve.against, None, "")] if curve.against else []
        )
        yield from ((curve, other) for other in same or along or absent)


def _agree(first: str, second: str) -> bool:
    ours, theirs = (dict(part.partition("=")[::2] for part in parts_of(p)) for p in (first, second))
    return all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())


def baseline_of(curve: Curve, curves: Sequence[Curve]) -> Curve:
    """The first variant of the first sweep, at this curve's place on the grid if it is there."""
    first = [c for c in curves if c.record is curves[0].record and c.variant == curves[0].variant]
    if len({cell.variant for cell in curves[0].record.cells}) == 1:
        return first[0]
    return next((other for other in first if other.place == curve.place), first[0])


def compare(curves: Sequence[Curve], sentences: Sentences, by_setting: bool) -> list[Comparison]:
    """Primary comparisons are Holm-corrected within their sweep. Those across sweeps explore."""
    found = [
        comparison
        for curve, baseline in pairs(curves)
        for comparison in _compare_pair(curve, baseline, sentences, by_setting)
    ]
    for record in {id(curve.record): curve.record for curve in curves}.values():
        family = {
            index: each.estimate.p
            for index, each in enumerate(found)
            if each.curve.record is record and each.estimate and is_primary(each)
        }
        for index, p in zip(family, holm(list(family.values())), strict=True):
            found[index] = replace(found[index], adjusted_p=p)
    for curve in curves:
        if curve.record is not curves[0].record:
            found += _compare_pair(curve, baseline_of(curve, curves), sentences, by_setting=False)
    return found


def is_primary(comparison: Comparison) -> bool:
    record = comparison.curve.record
    whole = comparison.setting is None and comparison.baseline.record is record
    return whole and comparison.metric == primary_metric(record)


def _compare_pair(
    curve: Curve, baseline: Curve, sentences: Sentences, by_setting: bool
) -> Iterator[Comparison]:
    primary = primary_metric(curve.record)
    if not baseline.points:
        obstacle = "the latter has no result at this place on the grid"
        yield from [Comparison(curve, baseline, primary, obstacle=obstacle)] if primary else []
        return
    directed = [name for name, metric in metrics_of([curve]).items() if metric.direction]
    theirs = [point.setting for point in baseline.points]
    matched = [
        (i, theirs.index(p.setting))
        for i, p in enumerate(curve.points)
        if theirs.count(p.setting) == 1
    ]
    for metric in dict.fromkeys(filter(None, [primary, *directed])):
        whole = Comparison(curve, baseline, metric)
        if not (curve.has(metric) and baseline.has(metric)):
            yield from [replace(whole, obstacle=_UNDEFINED)] * (metric == primary)
            continue
        if sentences.judge(curve.points[0], metric) != sentences.judge(baseline.points[0], metric):
            yield replace(whole, obstacle="their test sentences, or how they are judged, differ")
            continue
        values = _paired_draws(curve, baseline, metric, sentences)
        if whole.seeds == 1 and not sentences.can_resample(curve, metric):
            yield replace(
                whole, obstacle="with one seed and no sentence scores, its noise is unknown"
            )
            continue
        yield _whole_curve(whole, values, matched, sentences)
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
    sentences: Sentences,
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
    ours, theirs = _paired_draws(curve, baseline, axis, sentences)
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
