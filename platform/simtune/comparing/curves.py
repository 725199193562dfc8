"""A sweep's final results as curves: systems, each at one or more latencies."""

import collections
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from simtune.errors import suggest
from simtune.evidence.pairing import Place
from simtune.metric import side_by_side, usual_lag, with_role
from simtune.names import distinct, normal_name
from simtune.recipe import InputError, Metric
from simtune.stored import CellRecord, ModelRecord, RowRecord, SweepRecord, point_label


@dataclass(frozen=True, eq=False)
class Point:
    """One cell at one test-time setting."""

    setting: str
    """What tells it from the other points of its curve."""
    title: str
    """The same for readers, to whom latency is what was measured."""
    rows: dict[int, list[RowRecord]] = field(default_factory=dict)
    """By seed, a row for each test set that the split is made of."""

    def value(self, metric: str, seed: int) -> float | None:
        values = [v for row in self.rows[seed] if (v := row.metrics.get(metric)) is not None]
        return sum(values) / len(values) if len(values) == len(self.rows[seed]) else None


@dataclass(frozen=True, eq=False)
class Curve:
    record: SweepRecord
    name: str
    title: str
    """What readers see: its name, or one made of its variant's display name."""
    variant: str
    against: str | None
    place: Place
    """Its place on the grid, apart from the settings that trade latency for quality."""
    points: list[Point] = field(default_factory=list)
    cells: list[CellRecord] = field(default_factory=list)
    """All that it stands for, at every place on the grid that gives this very system."""

    @cached_property
    def seeds(self) -> list[int]:
        """Those that every point has."""
        first = self.points[0].rows if self.points else {}
        return [seed for seed in first if all(seed in point.rows for point in self.points)]

    @cached_property
    def system(self) -> Hashable:
        """Equal for curves that share their models and their scorings."""
        return _system(self.cells)

    @cached_property
    def places(self) -> list[Place]:
        return list(dict.fromkeys(frozenset(cell.place.items()) for cell in self.cells))

    def with_values(self, record: SweepRecord, values: Callable[[RowRecord], Any]) -> "Curve":
        """As a curve of another record, whose rows have these metrics too."""

        def own(rows: list[RowRecord]) -> list[RowRecord]:
            return [row.model_copy(update={"metrics": row.metrics | values(row)}) for row in rows]

        points = [
            replace(p, rows={s: own(rows) for s, rows in p.rows.items()}) for p in self.points
        ]
        return replace(self, record=record, points=points)

    def on_seeds(self, seeds: Collection[int]) -> "Curve":
        if set(self.seeds) <= set(seeds):
            return self
        points = [
            replace(point, rows={seed: rows for seed, rows in point.rows.items() if seed in seeds})
            for point in self.points
        ]
        return replace(self, points=points)

    def on_split(self, split: str) -> "Curve":
        """Of the test sets that it is the mean of, only this one."""

        def own(point: Point) -> dict[int, list[RowRecord]]:
            found = {s: [r for r in rows if r.split == split] for s, rows in point.rows.items()}
            return {seed: rows for seed, rows in found.items() if rows}

        return replace(self, points=[replace(point, rows=own(point)) for point in self.points])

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

    def name_at(self, point: Point) -> str:
        return f"{self.name} at {point.setting}" if point.setting else self.name

    def title_at(self, point: Point) -> str:
        return f"{self.title} at {point.title}" if point.title else self.title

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
    """Those that have results: on one split, or by default on the mean of the test sets."""
    return [curve for curve in all_curves(records, split) if curve.seeds]


def all_curves(records: Sequence[SweepRecord], split: str | None = None) -> list[Curve]:
    """One for each distinct system of each variant, also while it has no result."""
    curves = [c for record in records for c in _curves(record, split, prefix=len(records) > 1)]
    names = distinct([curve.name for curve in curves])
    counts = collections.Counter(curve.title for curve in curves)
    titles = distinct(
        [
            f"{c.record.name}: {c.title}" if counts[c.title] > 1 and c.title != c.name else c.title
            for c in curves
        ]
    )
    return [replace(c, name=n, title=t) for c, n, t in zip(curves, names, titles, strict=True)]


def shared_values(points: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Of several places on the grid, the values that they have in common."""
    first, *others = points
    return {key: v for key, v in first.items() if all(other.get(key) == v for other in others)}


def _system(cells: Iterable[CellRecord]) -> Hashable:
    return frozenset(cell.system or (cell.name,) for cell in cells)


def _curves(record: SweepRecord, split: str | None, prefix: bool) -> Iterator[Curve]:
    split = chosen_split(record, split)
    scored = {row.split for model in record.finals for row in model.rows if row.attempts}
    splits = {split} if split in scored else set() if split == "valid" else scored - {"valid"}
    if scored == {"valid"} and any(model.state == "done" for model in record.finals):
        splits = scored  # the recipe has no test set
    unnamed = {cell.variant for cell in record.cells} == {"default"}
    models, named, alike = (collections.defaultdict[Any, Any](list) for _ in range(3))
    for model in record.finals:
        models[model.cell].append(model)
    for cell in record.cells:
        named[cell.curve].append(cell)
    for cells in named.values():
        alike[cells[0].variant, _system(cells)] += cells
    for cells in alike.values():
        first, place = cells[0], shared_values(cell.place for cell in cells)
        shown = "/".join(filter(None, ["" if unnamed else first.variant, point_label(place)]))
        shown = f"{record.name}: {shown}" if prefix and shown else shown or record.name
        title = first.display_name and ", ".join(
            filter(None, [first.display_name, point_label(place)])
        )
        own = {cell.system or cell.name: cell for cell in reversed(cells)}
        once = {cell.name: cell for cell in cells if own[cell.system or cell.name] is cell}
        finals = [model for name in once for model in models[name]]
        points = _points(finals, splits, once, several=len(once) > 1)
        at = frozenset(place.items())
        yield Curve(record, shown, title or shown, first.variant, first.against, at, points, cells)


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
            setting = title = point_label(
                {k: v for k, v in cell.point.items() if k not in cell.place}
            )
            if row.latency is not None:
                both = crossed or len(cells_at[row.latency]) > 1
                start, value = f"{setting}, " * both, f"{row.latency:.12g}"
                setting, title = f"{start}latency {value}", f"{start}setting {value}"
            point = points.setdefault((model.cell, row.latency), Point(setting, title))
            point.rows.setdefault(model.seed, []).append(row)
    return list(points.values())


def metrics_of(curves: Sequence[Curve]) -> dict[str, Metric]:
    """Those of the main table."""
    return {
        name: metric
        for record in records_of(curves)
        for name, metric in side_by_side(record.metrics).items()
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
    places = {place: curve for curve in own for place in curve.places}
    return {curve: places.get(curve.places[0], first) for curve in curves}


def flag_of(record: SweepRecord) -> str:
    """The metric that marks hallucinated sentences. It is scored even where it is not reported."""
    return with_role(record.metrics | record.unreported, "hallucinated") or ""


def latency_axis(curves: Sequence[Curve]) -> str | None:
    """The recipe's usual measure of waiting, or else the first that was taken."""
    return usual_lag(metrics_of(curves))


def usual_latency(curves: Sequence[Curve]) -> float | None:
    """That of the middle point of the first curve, which is the baseline's."""
    axis = latency_axis(curves)
    if axis is None or not (curve := next((c for c in curves if c.has(axis)), None)):
        return None
    return sorted(curve.mean(point, axis) for point in curve.points)[(len(curve.points) - 1) // 2]
