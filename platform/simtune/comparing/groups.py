"""Results on groups of a test set's sentences, such as the long ones or those of one domain."""

import collections
import functools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simtune.comparing.comparability import Comparability
from simtune.comparing.comparison import Comparison
from simtune.comparing.curves import Curve, Point, all_curves, metrics_of
from simtune.comparing.pairs import Families, Pair
from simtune.comparing.readings import Readings
from simtune.evidence.differences import Difference
from simtune.evidence.inference import Estimate
from simtune.recipe import InputError, Metric
from simtune.scores import Grouping
from simtune.stored import Home, SweepRecord

FEWEST_SENTENCES = 10
"""Resamples of a smaller group vary too little: those of one sentence are all the same."""


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The systems that were scored on one test set, and one way to group its sentences."""

    split: str
    grouping: Grouping
    curves: Mapping[Curve, Curve]
    """For each as it was given, the same on this test set alone."""
    checks: Comparability

    @functools.cached_property
    def members(self) -> dict[str, tuple[int, ...]]:
        return {group: self.grouping.members(group) for group in self.grouping.groups}

    def is_large(self, group: str) -> bool:
        """Whether it has enough sentences for an interval."""
        return len(self.members[group]) >= FEWEST_SENTENCES

    def systems(self) -> Iterator[tuple[Curve, Point]]:
        return ((curve, point) for curve in self.curves.values() for point in curve.points)

    def values(self, curve: Curve, point: Point, metric: str, group: str) -> list[float | None]:
        """For each seed."""
        rows, sentences = (point.rows[seed][0] for seed in curve.seeds), self.checks.sentences
        return [sentences.score_on(curve.record, row, metric, self.members[group]) for row in rows]

    def estimate(self, curve: Curve, point: Point, metric: str, group: str) -> Estimate | None:
        """None if the group is too small, or if the metric is undefined on it."""
        if not self.is_large(group) or None in self.values(curve, point, metric, group):
            return None
        alone = replace(curve, points=[point]).on_seeds(curve.seeds)
        sample = self.checks.sentences.sample(alone, metric, members=self.members[group])
        return Estimate.of(sample.draws[..., 0])

    def interval(
        self, curve: Curve, point: Point, metric: str, group: str
    ) -> tuple[float, float] | None:
        """Within the values that the metric can have."""
        if (estimate := self.estimate(curve, point, metric, group)) is None:
            return None
        low, high = np.clip(estimate.interval(), *curve.record.metrics[metric].bounds).tolist()
        return low, high

    def by_seed(self) -> Iterator[tuple[int, "Breakdown"]]:
        for seed in dict.fromkeys(seed for curve in self.curves.values() for seed in curve.seeds):
            own = {c: on.on_seeds([seed]) for c, on in self.curves.items() if seed in on.seeds}
            yield seed, replace(self, curves=own)

    def comparisons(self, metrics: Mapping[str, Metric]) -> Iterator[tuple[str, list[Comparison]]]:
        """For each large group and each pair that its one sweep compares, one for each metric.

        They are paired and set at equal latency as a verdict's are, and they only explore.
        """
        named = {curve.name: curve for curve in self.curves.values()}
        record = next(iter(named.values())).record
        readings = Readings(record, self.checks)
        pairs = [
            Pair(named[pair.curve.name], named[pair.baseline.name])
            for pair in Families(all_curves([record], self.split)).pairs
            if not pair.identical and {pair.curve.name, pair.baseline.name} <= named.keys()
        ]
        for group in filter(self.is_large, self.members):
            for pair in pairs:
                found = ((name, self._difference(readings, pair, name, group)) for name in metrics)
                yield group, [Comparison(**vars(d), pair=pair, metric=name) for name, d in found]

    def _difference(self, readings: Readings, pair: Pair, metric: str, group: str) -> Difference:
        points = ((side, point) for side in (pair.curve, pair.baseline) for point in side.points)
        if any(None in self.values(*each, metric, group) for each in points):
            return Difference(0, obstacle="a metric is undefined on some group")
        seeds = pair.curve.record.question.seeds
        return readings.differences(pair, metric, seeds, members=self.members[group])[0]


def breakdowns(curves: Sequence[Curve], checks: Comparability) -> list[Breakdown]:
    """Test sets are kept apart, since a group may be large in one and missing from another."""
    found: dict[tuple[str, str, Grouping], dict[Curve, Curve]] = collections.defaultdict(dict)
    for curve in (curve for curve in curves if curve.seeds):
        for row in curve.points[0].rows[curve.seeds[0]]:
            for grouping in checks.sentences.groupings(row):
                own = found[row.split, checks.sentences.text(row), grouping]
                own[curve] = curve.on_split(row.split)
    return [Breakdown(split, grouping, own, checks) for (split, _, grouping), own in found.items()]


def breakdowns_of(record: SweepRecord, split: str | None, home: Home) -> list[Breakdown]:
    """For a reader who has asked for them."""
    if found := breakdowns(all_curves([record], split), Comparability(home)):
        return found
    raise InputError(
        f"{record.name} has no results by group{f' on {split}' if split else ''}; add length to "
        "evaluate.analyses, or groups to a test set, and run the sweep to its end"
    )


def where_it_is(breakdown: Breakdown, group: str) -> dict[str, Any]:
    """The fields that each row about a group begins with."""
    return {
        "split": breakdown.split,
        "grouping": breakdown.grouping.name,
        "group": group,
        "sentences": len(breakdown.members[group]),
    }


def group_rows(found: Sequence[Breakdown], by_seed: bool = False) -> list[dict[str, Any]]:
    """One for each group, system, setting and metric, without rounding or scaling."""
    if by_seed:
        return [row for b in found for seed, own in b.by_seed() for row in _rows(own, seed)]
    return [row for breakdown in found for row in _rows(breakdown, None)]


def _rows(breakdown: Breakdown, seed: int | None) -> Iterator[dict[str, Any]]:
    for group in breakdown.members:
        for curve, point in breakdown.systems():
            for metric in metrics_of([curve]):
                values = breakdown.values(curve, point, metric, group)
                defined = [value for value in values if value is not None]
                low, high = breakdown.interval(curve, point, metric, group) or (None, None)
                yield where_it_is(breakdown, group) | {
                    "system": curve.name,
                    "variant": curve.variant,
                    "setting": point.setting or None,
                    "latency": point.rows[curve.seeds[0]][0].latency,
                    "seed": seed,
                    "seeds": len(values),
                    "metric": metric,
                    "value": statistics.fmean(defined) if defined == values else None,
                    "low": low,
                    "high": high,
                    "overrides": curve.record.overrides,
                }
