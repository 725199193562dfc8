"""A sweep's final results as curves: systems, each at one or more latencies."""

import collections
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from simtune._shared import suggest
from simtune.recipe import InputError
from simtune.stored import MetricRecord, ModelRecord, RowRecord, SweepRecord


@dataclass(frozen=True, eq=False)
class Point:
    """One cell at one test-time setting."""

    setting: str
    """What tells it from the other points of its curve."""
    models: dict[int, ModelRecord] = field(default_factory=dict)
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
    place: str
    """Its place on the grid, apart from the settings that trade latency for quality."""
    points: list[Point] = field(default_factory=list)

    @property
    def seeds(self) -> list[int]:
        """Those that every point has."""
        return [s for s in self.points[0].rows if all(s in point.rows for point in self.points)]

    @property
    def fixed(self) -> bool:
        """Whether all seeds share one result, as those of a given model or file do."""
        rows = self.points[0].rows
        return len({tuple(rows[seed][0].attempts) for seed in self.seeds}) == 1

    def has(self, metric: str) -> bool:
        return all(p.value(metric, seed) is not None for p in self.points for seed in self.seeds)

    def mean(self, point: Point, metric: str) -> float | None:
        values = [v for seed in self.seeds if (v := point.value(metric, seed)) is not None]
        return sum(values) / len(values) if len(values) == len(self.seeds) else None

    def label(self, point: Point) -> str:
        return f"{self.name} at {point.setting}" if point.setting else self.name

    def nearest(self, axis: str | None, at: float | None) -> Point:
        if axis is None or at is None or not self.has(axis):
            return self.points[len(self.points) // 2]
        return min(self.points, key=lambda point: abs((self.mean(point, axis) or 0) - at))


def parts_of(place: str) -> list[str]:
    """Each KEY=VALUE of a place on the grid. A value may be a list, with commas of its own."""
    return re.split(r",(?=[\w.]+=)", place)


def splits_of(record: SweepRecord) -> list[str]:
    return list(dict.fromkeys(row.split for model in record.finals for row in model.rows))


def check_split(record: SweepRecord, split: str | None) -> None:
    if split and (known := splits_of(record)) and split not in known:
        raise InputError(f"--split {split}: no such split; {suggest(split, known)}")


def check_latency(latency: float | None) -> None:
    if latency is not None and not math.isfinite(latency):
        raise InputError(f"--latency {latency}: give an AL, such as 3.5")


def curves_of(records: Sequence[SweepRecord], split: str | None = None) -> list[Curve]:
    """On one split, or by default on the mean of the test sets."""
    found = (c for record in records for c in _curves(record, split, prefix=len(records) > 1))
    return [curve for curve in found if curve.points and curve.seeds]


def _curves(record: SweepRecord, split: str | None, prefix: bool) -> Iterator[Curve]:
    for name in dict.fromkeys(cell.curve for cell in record.cells):
        cells = {cell.name: cell for cell in record.cells if cell.curve == name}
        first = next(iter(cells.values()))
        place = name.removeprefix(first.variant).removeprefix("/")
        shown = (place or record.name) if first.variant == "default" else name
        shown = f"{record.name}: {shown}" if prefix and shown != record.name else shown
        points: dict[tuple[str, float | None], Point] = {}
        cells_at = collections.defaultdict(set)
        for model in record.finals:
            for row in model.rows if model.cell in cells else ():
                cells_at[row.latency].add(model.cell)
        for model in record.finals:
            if model.cell not in cells or model.state != "done":
                continue
            own = [
                part for part in parts_of(cells[model.cell].point) if part not in parts_of(place)
            ]
            for row in model.rows:
                if row.attempts and _counts(row.split, split):
                    setting = (
                        f"latency {row.latency:g}" if row.latency is not None else ",".join(own)
                    )
                    if row.latency is not None and (
                        len(cells_at[row.latency]) > 1
                        or (len(cells) > 1 and len({r.latency for r in model.rows}) > 1)
                    ):
                        setting = f"{','.join(own)}, {setting}"
                    point = points.setdefault((model.cell, row.latency), Point(setting))
                    point.models[model.seed] = model
                    point.rows.setdefault(model.seed, []).append(row)
        yield Curve(record, shown, first.variant, first.against, place, list(points.values()))


def _counts(row_split: str, split: str | None) -> bool:
    return row_split != "valid" if split in (None, "test") else row_split == split


def metrics_of(curves: Sequence[Curve]) -> dict[str, MetricRecord]:
    """Those of the main table."""
    return {
        name: metric
        for curve in curves
        for name, metric in curve.record.metrics.items()
        if not (metric.footnote or metric.table)
    }


def latency_axis(curves: Sequence[Curve]) -> str | None:
    """AL, or else the first measure of waiting that was taken."""
    names = [name for name, metric in metrics_of(curves).items() if metric.latency]
    return "al" if "al" in names else next(iter(names), None)


def usual_latency(curves: Sequence[Curve]) -> float | None:
    """That of the middle point of the first curve, which is the baseline's."""
    axis = latency_axis(curves)
    if axis is None or not (curve := next((c for c in curves if c.has(axis)), None)):
        return None
    return sorted(curve.mean(point, axis) or 0 for point in curve.points)[
        (len(curve.points) - 1) // 2
    ]
