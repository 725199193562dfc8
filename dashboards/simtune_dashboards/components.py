"""Systems side by side at one latency: KD-SiMT's Tables 1 and 3."""

import functools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simtune._shared import with_role
from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import (
    Curve,
    Point,
    baselines,
    flag_of,
    latency_axis,
    metrics_of,
    records_of,
)
from simtune.evidence.inference import Array
from simtune.evidence.latency import interpolate
from simtune.stored import CitedRow, RowRecord
from simtune_dashboards.published import UNTESTED, Cited, citations
from simtune_dashboards.tables import UNDEFINED, Table, number

_SUBSETS = {"all": None, "hallucinated": True, "clean": False}
_Subset = tuple[Point, bool]
"""The results that split the sentences, and whether it is the hallucinated ones."""


def round_latencies(curves: Sequence[Curve]) -> list[float]:
    """Within the range of the systems that have more than one."""
    axis = latency_axis(curves)
    known = [
        curve.mean(point, axis)
        for curve in curves
        if axis and curve.has(axis) and len(curve.points) > 1
        for point in curve.points
    ]
    if not known or (low := min(known)) == (high := max(known)):
        return []
    step = next((s for s in (0.05, 0.1, 0.25, 0.5, 1, 2, 5) if high - low <= 16 * s), None)
    step = step or 10 ** math.ceil(math.log10((high - low) / 16))
    return [round(n * step, 2) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass(frozen=True)
class _System:
    name: str
    curve: Curve
    points: list[Point]
    """Without a measure of latency, each point stands alone."""


@dataclass(frozen=True)
class _Column:
    label: str
    metric: str
    curves: set[Curve]
    """Those that were judged alike on the metric. Any others have a column of their own."""


def _cited_cell(cited: Cited, row: CitedRow, column: _Column) -> str:
    own = not column.curves.isdisjoint(cited.beside)
    return row.numbers.get(column.metric, UNDEFINED) if own else ""


class AtLatency:
    """For curves that share their test sentences and their measure of latency."""

    def __init__(
        self,
        curves: Sequence[Curve],
        comparability: Comparability,
        scope: str,
        chosen: Sequence[str] = (),
    ) -> None:
        """`chosen` are the metrics of the ablation table. By default it has all."""
        self._curves, self._sentences, self._scope = curves, comparability.sentences, scope
        self._metrics, self._axis = metrics_of(curves), latency_axis(curves)
        self._flag = flag_of(curves[0].record)
        self._subset_score = functools.cache(self._score_subset)
        self._systems: list[_System] = []
        for curve in curves:
            if self._axis and curve.has(self._axis):
                self._systems.append(_System(curve.title, curve, curve.points))
            else:
                self._systems += [_System(curve.title_at(p), curve, [p]) for p in curve.points]
        self._columns: list[_Column] = []
        known = {n: m for record in records_of(curves) for n, m in record.metrics.items()}
        self._chosen = [name for name in chosen if name in known] or list(self._metrics)
        self._metrics |= {name: known[name] for name in self._chosen}
        for name, metric in self._metrics.items():
            groups = comparability.groups(curves, [name])
            for count, group in enumerate(groups, 1):
                label = metric.label + f" ({count})" * (len(groups) > 1)
                self._columns.append(_Column(label, name, set(group)))

    def ablation(self, at: float | None, cited: Sequence[Cited] = ()) -> Table:
        # A system that does not reach the latency must say where it stands.
        axis = [self._axis] * (self._axis is not None and self._axis not in self._chosen)
        shown = self._columns_of([*axis, *self._chosen])
        rows = [
            [system.name, *(self._cell(system, column, at) for column in shown)]
            for system in self._systems
        ]
        header = ["System", *(column.label for column in shown)]
        notes = self._notes(shown)
        measured = {column.metric for column in shown} - {self._axis}
        if cited := [c for c in cited if any(measured & row.numbers.keys() for row in c.rows)]:
            rows += [
                [name, *(_cited_cell(each, row, column) for column in shown)]
                for each in cited
                for name, row in self._cited_rows(each, at)
            ]
            nearest = " A curve is at its nearest published point." * (self._axis is not None)
            notes += [*citations(cited), f"Cited rows are published numbers. {UNTESTED}{nearest}"]
        return Table(self._title("Ablation", at), header, rows, 1, notes)

    def _cited_rows(self, cited: Cited, at: float | None) -> Iterator[tuple[str, CitedRow]]:
        """Never interpolated, since that would cite a number that nobody has published."""
        timed = [] if at is None else cited.timed(self._axis)
        if self._axis and at is not None and timed:
            axis, scaled = self._axis, at * self._metrics[self._axis].scale
            yield cited.title, min(timed, key=lambda row: abs(float(row.numbers[axis]) - scaled))
        yield from ((cited.title_at(row), row) for row in cited.rows if row not in timed)

    def _columns_of(self, names: Sequence[str | None]) -> list[_Column]:
        return [column for name in names for column in self._columns if column.metric == name]

    def components(self, at: float | None) -> Table | None:
        places = {name: m.component for name, m in self._metrics.items() if m.component is not None}
        names, judges = sorted(places, key=places.__getitem__), baselines(self._curves)
        rate = with_role(self._curves[0].record.metrics, "hallucination") or ""
        if len(names) < 2 or not (self._flag and all(judge.has(rate) for judge in judges.values())):
            return None
        points = {judge: judge.nearest(self._axis, at) for judge in dict.fromkeys(judges.values())}
        shown = self._columns_of([self._axis, *names])
        rows = []
        for system in self._systems:
            for name, flag in _SUBSETS.items():
                subset = None if flag is None else (points[judges[system.curve]], flag)
                rows.append(
                    [system.name, name, *(self._cell(system, c, at, subset) for c in shown)]
                )
        shares = (
            f"{self._share(point):.1f}% in {judge.title_at(point)}"
            for judge, point in points.items()
        )
        note = (
            "Hallucinated are the sentences on which a system's baseline has an HR above 20: "
            f"{'; '.join(shares)}. "
        ) + (
            "With one seed, the baseline is split by its own failures, which favours the other "
            "systems on them; add seeds."
            if any(judge.fixed for judge in points)
            else "Each seed is split by the baseline's next seed, so no model by its own failures."
        )
        header = ["System", "Sentences", *(column.label for column in shown)]
        return Table(self._title("Components", at), header, rows, 2, [note, *self._notes(shown)])

    def _share(self, judge: Point) -> float:
        rows = (row for own in judge.rows.values() for row in own)
        return 100 * float(np.mean([self._members(row)[True].mean() for row in rows]))

    def _title(self, name: str, at: float | None) -> str:
        if self._axis is None or at is None:
            return name + self._scope
        return f"{name} at {self._metrics[self._axis].label} {round(at, 2):g}{self._scope}"

    def _notes(self, columns: Sequence[_Column]) -> list[str]:
        notes = ["± is the standard deviation over seeds."] * any(
            len(c.seeds) > 1 for c in self._curves
        )
        if self._axis:
            notes.append(
                "Values are interpolated along each curve. A system that does not reach this "
                "latency stands at its nearest one, which its row gives."
            )
        if any(len(column.curves) < len(self._curves) for column in columns):
            notes.append("A metric has a numbered column for each way in which it was judged.")
        return notes

    def _cell(
        self, system: _System, column: _Column, at: float | None, subset: _Subset | None = None
    ) -> str:
        curve, points, metric = system.curve, system.points, column.metric
        if curve not in column.curves:
            return ""

        def value(point: Point, seed: int) -> float | None:
            if subset is None or metric == self._axis:
                return point.value(metric, seed)
            return self._subset_score(curve, point, seed, metric, subset)

        if len(points) == 1:
            return number([value(points[0], seed) for seed in curve.seeds], self._metrics[metric])
        assert self._axis and at is not None
        lags = np.array([[p.value(self._axis, seed) for p in points] for seed in curve.seeds])
        # Only the points on either side count, and a subset's score is slow to find.
        below = np.where(lags <= at, lags, -np.inf).max(axis=1, keepdims=True)
        above = np.where(lags >= at, lags, np.inf).min(axis=1, keepdims=True)
        values = np.full(lags.shape, np.nan)
        for s, p in np.argwhere((lags == below) | (lags == above)):
            values[s, p] = value(points[p], curve.seeds[s])
        found = interpolate(lags, values, np.array([at]))[:, 0]
        return number([v if math.isfinite(v) else None for v in found], self._metrics[metric])

    def _score_subset(
        self, curve: Curve, point: Point, seed: int, metric: str, subset: _Subset
    ) -> float | None:
        sentences, (judge, flag), scores = self._sentences, subset, []
        # A model does badly on its own failures partly by chance, so another seed picks them.
        seeds = list(judge.rows)
        other = seeds[(seeds.index(seed) + 1) % len(seeds)] if seed in seeds else seeds[0]
        judged = {sentences.text(row): row for row in judge.rows[other]}
        for row in point.rows[seed]:
            members = self._members(judged[sentences.text(row)])[flag]
            score = sentences.score(curve.record, row, metric)
            if score is None or not members.any():
                return None
            scores.append(score((members @ sentences.statistics(row)[metric]).tolist()))
        defined = [score for score in scores if score is not None]
        return statistics.fmean(defined) if len(defined) == len(scores) else None

    def _members(self, row: RowRecord) -> dict[bool, Array]:
        """The flag is 100 for a hallucinated sentence, and counts only those that have a word."""
        percent, defined = self._sentences.statistics(row)[self._flag].T
        return {True: percent / 100, False: defined - percent / 100}
