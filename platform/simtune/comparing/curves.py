"""A sweep's final results as curves: systems, each at one or more latencies."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from simtune.errors import suggest
from simtune.evidence.pairing import Place
from simtune.names import distinct, normal_name
from simtune.recipe import InputError, Metric
from simtune.stored import CellRecord, ModelRecord, RowRecord, SweepRecord, point_label


@dataclass(frozen=True, eq=False)
class Point:
    """One cell at one test-time setting."""

    setting: str
    """What tells it from the other points of its curve."""
    rows: dict[int, list[RowRecord]] = field(default_factory=dict)
    """By seed, a row for each test set that the split is made of."""

    def value(self, metric: str, seed: int) -> float | None:
        values = [v for row in self.rows[seed] if (v := row.metrics.get(metric)) is not None]
        return sum(values) / len(values) if len(values) == len(self.rows[seed]) else None


@dataclass(frozen=True, eq=False)
class Curve:
    record: SweepRecord
    name: str
    variant: str
    against: str | None
    place: Place
    """Its place on the grid, apart from the settings that trade latency for quality."""
    points: list[Point] = field(default_factory=list)

    @cached_property
    def seeds(self) -> list[int]:
        """Those that every point has."""
        return [s for s in self.points[0].rows if all(s in point.rows for point in self.points)]

    @property
    def fixed(self) -> bool:
        """Whether all seeds share one result, as those of a given model or file do."""
        rows = self.points[0].rows
        return len({tuple(rows[seed][0].attempts) for seed in self.seeds}) == 1

    @cached_property
    def _defined(self) -> set[str]:
        rows = (row for point in self.points for seed in self.seeds for row in point.rows[seed])
        return set.intersection(*({n for n, v in r.metrics.items() if v is not None} for r in rows))

    def has(self, metric: str) -> bool:
        return metric in self._defined

    def mean(self, point: Point, metric: str) -> float:
        """Over seeds, of a metric that the curve has."""
        values = [v for seed in self.seeds if (v := point.value(metric, seed)) is not None]
        assert len(values) == len(self.seeds)
        return sum(values) / len(values)

    def label(self, point: Point) -> str:
        return f"{self.name} at {point.setting}" if point.setting else self.name

    def nearest(self, axis: str | None, at: float | None) -> Point:
        if axis is None or at is None or not self.has(axis):
            return self.points[len(self.points) // 2]
        return min(self.points, key=lambda point: abs(self.mean(point, axis) - at))


def splits_of(record: SweepRecord) -> list[str]:
    return list(dict.fromkeys(row.split for model in record.finals for row in model.rows))


def chosen_split(record: SweepRecord, given: str | None) -> str | None:
    """The split that `--split` names, however its accents were typed there or in the record."""
    if not given or not (known := splits_of(record)):
        return given or None
    found = given if given in known else {normal_name(n): n for n in known}.get(normal_name(given))
    if found is None:
        raise InputError(f"--split {given}: no such split; {suggest(given, known)}")
    return found


def check_latency(latency: float | None) -> None:
    if latency is not None and not math.isfinite(latency):
        raise InputError(f"--latency {latency}: give an AL, such as 3.5")


def curves_of(records: Sequence[SweepRecord], split: str | None = None) -> list[Curve]:
    """On one split, or by default on the mean of the test sets."""
    found = (c for record in records for c in _curves(record, split, prefix=len(records) > 1))
    curves = [curve for curve in found if curve.points and curve.seeds]
    names = distinct([curve.name for curve in curves])
    return [replace(curve, name=name) for curve, name in zip(curves, names, strict=True)]


def _curves(record: SweepRecord, split: str | None, prefix: bool) -> Iterator[Curve]:
    split = chosen_split(record, split)
    scored = {row.split for model in record.finals for row in model.rows if row.attempts}
    splits = {split} if split in scored else set() if split == "valid" else scored - {"valid"}
    cells = {cell.name: cell for cell in record.cells}
    unnamed = {cell.variant for cell in record.cells} == {"default"}
    models: dict[str, list[ModelRecord]] = {cell.curve: [] for cell in record.cells}
    for model in record.finals:
        models[cells[model.cell].curve].append(model)
    sizes = collections.Counter(cell.curve for cell in record.cells)
    for name, own in models.items():
        if own:
            first = cells[own[0].cell]
            place = frozenset(first.place.items())
            shown = point_label(first.place) if unnamed else name
            shown = f"{record.name}: {shown}" if prefix and shown else shown or record.name
            points = _points(own, splits, cells, several=sizes[name] > 1)
            yield Curve(record, shown, first.variant, first.against, place, points)


def _points(
    models: Sequence[ModelRecord], splits: set[str], cells: Mapping[str, CellRecord], several: bool
) -> list[Point]:
    """Of one curve, which may have `several` cells."""
    cells_at = collections.defaultdict(set)
    for model in models:
        for row in model.rows:
            cells_at[row.latency].add(model.cell)
    points: dict[tuple[str, float | None], Point] = {}
    for model in (model for model in models if model.state == "done"):
        cell = cells[model.cell]
        crossed = several and len({row.latency for row in model.rows}) > 1
        for row in (row for row in model.rows if row.split in splits):
            setting = point_label({k: v for k, v in cell.point.items() if k not in cell.place})
            if row.latency is not None:
                both = crossed or len(cells_at[row.latency]) > 1
                setting = f"{setting}, " * both + f"latency {row.latency:.12g}"
            point = points.setdefault((model.cell, row.latency), Point(setting))
            point.rows.setdefault(model.seed, []).append(row)
    return list(points.values())


def metrics_of(curves: Sequence[Curve]) -> dict[str, Metric]:
    """Those of the main table."""
    return {
        name: metric
        for record in records_of(curves)
        for name, metric in record.metrics.items()
        if not (metric.footnote or metric.table)
    }


def records_of(curves: Sequence[Curve]) -> list[SweepRecord]:
    return list({id(curve.record): curve.record for curve in curves}.values())


def baselines(curves: Sequence[Curve]) -> dict[Curve, Curve]:
    """For each, the first variant of the first sweep: at its place on the grid, if it is there."""
    if not curves:
        return {}
    first, record = curves[0], curves[0].record
    several = len({cell.variant for cell in record.cells}) > 1
    own = (c for c in curves if several and c.record is record and c.variant == first.variant)
    places = {curve.place: curve for curve in own}
    return {curve: places.get(curve.place, first) for curve in curves}


def with_role(metrics: Mapping[str, Metric], role: str) -> str | None:
    return next((name for name, metric in metrics.items() if metric.role == role), None)


def flag_of(record: SweepRecord) -> str:
    """The metric that marks hallucinated sentences. It is scored even where it is not reported."""
    return with_role(record.metrics | record.unreported, "hallucinated") or ""


def latency_axis(curves: Sequence[Curve]) -> str | None:
    """The recipe's usual measure of waiting, or else the first that was taken."""
    waiting = {name: metric for name, metric in metrics_of(curves).items() if metric.latency}
    return with_role(waiting, "lag") or next(iter(waiting), None)


def usual_latency(curves: Sequence[Curve]) -> float | None:
    """That of the middle point of the first curve, which is the baseline's."""
    axis = latency_axis(curves)
    if axis is None or not (curve := next((c for c in curves if c.has(axis)), None)):
        return None
    return sorted(curve.mean(point, axis) for point in curve.points)[(len(curve.points) - 1) // 2]
