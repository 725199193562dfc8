"""Which results were measured alike. Only those share a comparison, a figure or a column."""

import collections
import functools
import json
import math
import re
from collections.abc import Iterator, Sequence

from simtune.comparing.curves import Curve, Point, latency_axis
from simtune.comparing.sentences import Sentences
from simtune.metric import usual_lag
from simtune.stored import Home, RowRecord, Scoring, SweepRecord, stage_versions


class Comparability:
    def __init__(self, home: Home) -> None:
        self.sentences = Sentences(home)
        self.with_lag = functools.cache(self._with_lag)
        self._timed: dict[int, SweepRecord] = {}
        self._texts = functools.cache(self._find_texts)
        self._judges = functools.cache(self._find_judges)
        self._versions = functools.cache(self._find_versions)
        self._stages = functools.cache(functools.partial(stage_versions, home=home))

    def _with_lag(self, curve: Curve) -> Curve:
        """With the latency that its stages measured, if its sweep reports none."""
        record = curve.record
        if latency_axis([curve]) or not (lag := usual_lag(record.unreported)):
            return curve
        if id(record) not in self._timed:
            metrics = record.metrics | {lag: record.unreported[lag]}
            self._timed[id(record)] = record.model_copy(update={"metrics": metrics})

        def measured(row: RowRecord) -> dict[str, float | None]:
            values = (s.metrics[lag] for s in self.sentences.scorings(row) if lag in s.metrics)
            return {lag: next(filter(math.isfinite, values), None)}

        return curve.with_values(self._timed[id(record)], measured)

    def obstacle(self, first: Curve, second: Curve, *metrics: str) -> str | None:
        """Why two curves cannot be compared on those of the metrics that both have."""
        if self._texts(first) != self._texts(second):
            return "their test sentences differ"
        # One sweep has one `evaluate` and one release, so its stages differ only by the system.
        apart = first.record is not second.record
        for metric in (m for m in metrics if self._judges(first, m) and self._judges(second, m)):
            if apart and self._versions_differ(first, second, metric):
                return "other versions of their stages made them; run both sweeps again"
            if self._judges(first, metric) != self._judges(second, metric) or (
                apart and self._options(first, metric) != self._options(second, metric)
            ):
                return "they were judged with other options, units or judges"
        return None

    def groups(self, curves: Sequence[Curve], metrics: Sequence[str]) -> list[list[Curve]]:
        """The curves in their order, in groups that can be compared on the metrics."""
        groups: dict[Curve, list[Curve]] = {}
        kinds: dict[tuple[object, ...], Curve] = {}
        for curve in curves:
            judges = [self._judges(curve, name) for name in metrics]
            first = kinds.setdefault((id(curve.record), self._texts(curve), *judges), curve)
            groups.setdefault(first, []).append(curve)
        merged: list[list[Curve]] = []
        for first in groups:
            alike = (m for m in merged if not any(self.obstacle(first, c, *metrics) for c in m))
            if (found := next(alike, None)) is None:
                merged.append(found := [])
            found.append(first)
        order = {curve: index for index, curve in enumerate(curves)}
        return [sorted((c for f in m for c in groups[f]), key=order.__getitem__) for m in merged]

    def _find_texts(self, curve: Curve) -> tuple[str, ...]:
        return tuple(sorted(map(self.sentences.text, curve.points[0].rows[curve.seeds[0]])))

    def _scorings(
        self, curve: Curve, metric: str, points: Sequence[Point]
    ) -> Iterator[tuple[RowRecord, Scoring]]:
        for row in (row for point in points for row in point.rows[curve.seeds[0]]):
            yield from ((row, s) for s in self.sentences.scorings(row) if metric in s.metrics)

    def _find_judges(self, curve: Curve, metric: str) -> frozenset[tuple[str, ...]]:
        if metric not in curve.record.metrics:
            return frozenset()
        declared = curve.record.metrics[metric]
        return frozenset(
            (
                self.sentences.text(row),
                # sacreBLEU keeps its scores from release to release.
                re.sub(r"\|version:[^|]*", "", row.notes.get(declared.signature or "", "")),
                *sorted(filter(None, map(scoring.input_key, declared.judges))),
            )
            for row, scoring in self._scorings(curve, metric, curve.points)
        )

    def _options(self, curve: Curve, metric: str) -> set[str]:
        ignored = curve.record.metrics[metric].ignores
        found = (s.stage.settings for _, s in self._scorings(curve, metric, curve.points[:1]))
        own = ({key: value for key, value in each.items() if key not in ignored} for each in found)
        return {json.dumps(each, sort_keys=True) for each in own}

    def _versions_differ(self, first: Curve, second: Curve, metric: str) -> bool:
        ours, theirs = self._versions(first, metric), self._versions(second, metric)
        return any(ours[stage].isdisjoint(theirs[stage]) for stage in ours.keys() & theirs.keys())

    def _find_versions(self, curve: Curve, metric: str) -> dict[object, set[int]]:
        """Recipes number their stages each for itself, as with a decoding that only reads a file.

        So two stages of a kind count as the same if their recipe is, or the names of their inputs.
        """
        found: dict[object, set[int]] = collections.defaultdict(set)
        for _, scoring in self._scorings(curve, metric, curve.points[:1]):
            found["the scoring itself"].add(scoring.stage.version)
            for kind, inputs, version in self._stages(scoring.ref):
                found[kind, inputs].add(version)
                found[kind, curve.record.pinned["trainable"]].add(version)
        return found


def scope(group: Sequence[Curve], curves: Sequence[Curve]) -> str:
    """For the end of a title, where a group is not all of the curves."""
    if len(group) == len(curves):
        return ""
    return f", for {group[0].title}" + " and the systems measured like it" * (len(group) > 1)
