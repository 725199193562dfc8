"""Which curves of a report are compared, on which metrics, and which comparisons decide."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import (
    Curve,
    baselines,
    latency_axis,
    metrics_of,
    records_of,
    with_role,
)
from simtune.evidence import verdicts
from simtune.evidence.pairing import Place, nearest_of
from simtune.evidence.verdicts import Difference
from simtune.recipe import Metric
from simtune.stored import SweepRecord


@dataclass(frozen=True, kw_only=True)
class Comparison(Difference):
    curve: Curve
    baseline: Curve
    metric: str
    primary: bool = False

    @property
    def declared(self) -> Metric:
        return self.curve.record.metrics[self.metric]

    @property
    def verdict(self) -> str:
        return self.outcome(self.curve.record.objectives.get(self.metric, self.declared.direction))


def primary_metric(record: SweepRecord) -> str | None:
    """The one named, else the first objective, else quality: without references, its estimate."""
    tests = [row for model in record.finals for row in model.rows if row.split != "valid"]
    names = (with_role(record.metrics, role) for role in ("quality", "quality_estimate"))
    quality = [n for n in names if n and any(row.metrics.get(n) is not None for row in tests)]
    directed = [name for name, metric in record.metrics.items() if metric.direction]
    return record.primary or next(iter([*record.objectives, *quality, *directed]), None)


def is_tuned_on(curve: Curve) -> bool:
    """Whether its rows are those by which a search chose, and so flatter the winners."""
    return bool(curve.record.trials) and curve.points[0].rows[curve.seeds[0]][0].split == "valid"


def compare(curves: Sequence[Curve], checks: Comparability, by_setting: bool) -> list[Comparison]:
    """Primary comparisons are Holm-corrected within their sweep. Those across sweeps explore."""
    found: list[Comparison] = []
    primaries = {id(record): primary_metric(record) for record in records_of(curves)}
    for record in records_of(curves):
        own = [
            each
            for pair in _pairs([curve for curve in curves if curve.record is record])
            for each in _compare_pair(*pair, primaries[id(record)], checks, by_setting)
        ]
        tested = iter(verdicts.decide([each for each in own if each.primary]))
        found += [next(tested) if each.primary else each for each in own]
    for curve, baseline in baselines(curves).items():
        if curve.record is not baseline.record:
            primary = primaries[id(curve.record)]
            found += _compare_pair(curve, baseline, primary, checks, by_setting=False)
    return found


def _pairs(curves: Sequence[Curve]) -> Iterator[tuple[Curve, Curve]]:
    """Each of a sweep's curves with its `against` variant, or if there is one variant the first."""
    record = curves[0].record
    if len({cell.variant for cell in record.cells}) == 1:
        yield from ((curve, curves[0]) for curve in curves[1:])
    variants: dict[str | None, dict[Place, Curve]] = collections.defaultdict(dict)
    for curve in curves:
        variants[curve.variant][curve.place] = curve
    nearest = {name: nearest_of(variants[name]) for name in {curve.against for curve in curves}}
    for curve in curves:
        if against := curve.against:
            rivals = [variants[against][place] for place in nearest[against](curve.place)]
            for rival in rivals or [Curve(record, against, against, None, curve.place)]:
                yield curve, rival


def _compare_pair(
    curve: Curve, baseline: Curve, primary: str | None, checks: Comparability, by_setting: bool
) -> Iterator[Comparison]:
    directed = [name for name, metric in metrics_of([curve]).items() if metric.direction]
    testable = curve.record is baseline.record and not is_tuned_on(curve)
    for metric in dict.fromkeys(filter(None, [primary, *directed])):
        if metric == primary or (baseline.points and curve.has(metric) and baseline.has(metric)):
            for each in _differences(curve, baseline, metric, checks, by_setting):
                decides = testable and metric == primary and each.setting is None
                yield Comparison(
                    **vars(each), curve=curve, baseline=baseline, metric=metric, primary=decides
                )


def _differences(
    curve: Curve, baseline: Curve, metric: str, checks: Comparability, by_setting: bool
) -> list[Difference]:
    if not baseline.points:
        return [Difference(0, obstacle="the latter has no result at this place on the grid")]
    sides, declared, axis = (curve, baseline), curve.record.metrics, latency_axis([curve])
    seeds = 1 if curve.fixed and baseline.fixed else min(len(side.seeds) for side in sides)
    if not (curve.has(metric) and baseline.has(metric)):
        return [Difference(seeds, obstacle="it is undefined on some test set; --split picks one")]
    if obstacle := checks.obstacle(*sides, metric):
        return [Difference(seeds, obstacle=obstacle)]
    if not (axis and curve.has(axis) and baseline.has(axis)) or declared[metric].latency:
        axis = None
    ours, theirs = (checks.sentences.sample(side, metric, axis) for side in sides)
    if axis and (obstacle := checks.obstacle(*sides, axis)):
        whole = Difference(seeds, obstacle=obstacle)
    else:
        whole = verdicts.compare_curves(ours, theirs, declared[axis] if axis else None)
    several = by_setting and len(curve.points) > 1
    return [whole, *(verdicts.compare_points(ours, theirs) if several else ())]
