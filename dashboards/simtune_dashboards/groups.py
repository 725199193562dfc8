"""Results by sentence length and by a user's own groups, as tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simtune.comparing.comparability import scope
from simtune.comparing.comparison import Comparison
from simtune.comparing.curves import Curve, Point, metrics_of
from simtune.comparing.groups import (
    FEWEST_SENTENCES,
    Breakdown,
    breakdowns_of,
    group_rows,
    where_it_is,
)
from simtune.comparing.readings import primary_metric
from simtune.recipe import Metric
from simtune.stored import Home, SweepRecord
from simtune_dashboards import verdicts
from simtune_dashboards.glossary import capital, counted
from simtune_dashboards.tables import UNDEFINED, Table, number, signatures
from simtune_dashboards.wording import Figures, where

_OF_A_DIFFERENCE = (
    *("system", "against", "metric", "difference", "low", "high", "p", "seeds"),
    *("latency_from", "latency_to", "obstacle", "overrides"),
)


def asked_for(
    record: SweepRecord, home: Home, split: str | None, by_seed: bool, differences: bool
) -> tuple[list[dict[str, Any]], list[Table]]:
    """The rows and the tables of `results --groups`."""
    found = breakdowns_of(record, split, home)
    if differences:
        rows = [row for breakdown in found for row in _difference_rows(breakdown)]
        return rows, [GroupTables(each, found).differences() for each in found]
    return group_rows(found, by_seed), [GroupTables(each, found).full(by_seed) for each in found]


def difference_rows(record: SweepRecord, home: Home) -> list[dict[str, Any]]:
    """For `simtune.results`."""
    return [row for each in breakdowns_of(record, None, home) for row in _difference_rows(each)]


def _directed(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: metric for name, metric in metrics.items() if metric.direction}


def _difference_rows(breakdown: Breakdown) -> Iterator[dict[str, Any]]:
    for group, found in breakdown.comparisons(_directed(metrics_of(list(breakdown.curves)))):
        for row in verdicts.comparison_rows(found):
            yield where_it_is(breakdown, group) | {name: row[name] for name in _OF_A_DIFFERENCE}


def rivals(breakdown: Breakdown, others: Sequence[Breakdown]) -> list[Curve]:
    """The systems of all that have its names. A variant may have other data under them."""
    names = breakdown.split, breakdown.grouping.name
    return [c for each in others if (each.split, each.grouping.name) == names for c in each.curves]


class GroupTables:
    """Of one sweep."""

    def __init__(
        self, breakdown: Breakdown, others: Sequence[Breakdown], columns: Sequence[str] = ()
    ) -> None:
        self._breakdown, curves = breakdown, list(breakdown.curves)
        self._record = record = curves[0].record
        chosen = {name: record.metrics[name] for name in columns if name in record.metrics}
        self._metrics = chosen or metrics_of(curves)
        self._by = f"by {breakdown.grouping.title}"
        self._where = (
            f"({record.name}: {breakdown.split}){scope(curves, rivals(breakdown, others))}"
        )

    def overview(self, intervals: bool = True) -> Table:
        """The primary metric, with a column for each group."""
        breakdown, name = self._breakdown, primary_metric(self._record) or next(iter(self._metrics))
        metric = self._record.metrics[name]

        def cell(curve: Curve, point: Point, group: str) -> str:
            if intervals:
                return _with_interval(breakdown, curve, point, name, group)
            return number(breakdown.values(curve, point, name, group), metric)

        rows = [["Sentences", *(str(len(own)) for own in breakdown.members.values())]]
        rows += [
            [curve.title_at(point), *(cell(curve, point, group) for group in breakdown.members)]
            for curve, point in breakdown.systems()
        ]
        notes = self._notes({name: metric})
        if not intervals:
            spread = any(len(curve.seeds) > 1 for curve in breakdown.curves)
            notes = ["Mean ± standard deviation over seeds."] * spread + self._left_out()
            notes.append("`simtune results NAME --groups` gives every metric, with intervals.")
        title = f"{metric.label} {self._by} {self._where}"
        return Table(title, ["System", *breakdown.members], rows, 1, notes)

    def full(self, by_seed: bool = False) -> Table:
        """Every metric, with a row for each group and system."""
        whole = self._breakdown
        parts = [([str(s)], own) for s, own in whole.by_seed()] if by_seed else [([], whole)]
        rows = [
            [group, curve.title_at(point), *seed, str(len(members))]
            + [_with_interval(own, curve, point, name, group) for name in self._metrics]
            for group, members in whole.members.items()
            for seed, own in parts
            for curve, point in own.systems()
        ]
        counts = [*["Seed"] * by_seed, "Sentences"]
        header = [self._heading, "System", *counts, *(m.label for m in self._metrics.values())]
        title, notes = f"Results {self._by} {self._where}", self._notes(self._metrics, by_seed)
        return Table(title, header, rows, 2, notes, len(counts))

    def differences(self) -> Table:
        """Each system against its baseline, on each group."""
        breakdown, metrics = self._breakdown, _directed(self._metrics)
        lines = [(group, found) for group, found in breakdown.comparisons(metrics) if found]
        sizes = {group: str(len(members)) for group, members in breakdown.members.items()}
        rows = [
            [group, own[0].curve.title, own[0].baseline.title, sizes[group], *map(_difference, own)]
            for group, own in lines
        ]
        every = [each for _, found in lines for each in found]
        notes = [
            "Each number is the system's minus the other's, with its 95% interval.",
            verdicts.coverage(every),
            "None of these differences is tested. Among many, some stand out by chance.",
            *dict.fromkeys(filter(None, map(_basis, every))),
        ]
        if not all(map(breakdown.is_large, breakdown.members)):
            notes.append(f"Groups of fewer than {FEWEST_SENTENCES} sentences are left out.")
        header = [self._heading, "System", "Against", "Sentences"]
        header += [metric.label for metric in metrics.values()]
        return Table(f"Differences {self._by} {self._where}", header, rows, 3, notes, counts=1)

    @property
    def _heading(self) -> str:
        return capital(self._breakdown.grouping.name.replace("_", " "))

    def _notes(self, metrics: Mapping[str, Metric], by_seed: bool = False) -> list[str]:
        breakdown, curves = self._breakdown, self._breakdown.curves.values()
        noises = [(True, not (by_seed or curve.fixed)) for curve in curves]
        notes = [f"Brackets hold 95% intervals over {verdicts.covered(noises)}."]
        if len(counts := {len(curve.seeds) for curve in curves}) > 1 and not by_seed:
            notes.append(
                f"The means are over {min(counts)} to {max(counts)} seeds, so they do not all "
                "compare. Differences use the seeds that both systems have."
            )
        if not all(map(breakdown.is_large, breakdown.members)):
            notes.append(f"A group of fewer than {FEWEST_SENTENCES} sentences has no interval.")
        rows = (point.rows[curve.seeds[0]][0] for curve, point in breakdown.systems())
        return notes + self._left_out() + signatures(metrics, list(rows))

    def _left_out(self) -> list[str]:
        count = self._breakdown.grouping.labels.count(None)
        return [f"In no group: {counted(count, 'sentence')}."] * (count > 0)


def _with_interval(breakdown: Breakdown, curve: Curve, point: Point, name: str, group: str) -> str:
    metric = curve.record.metrics[name]
    mean = number(breakdown.values(curve, point, name, group), metric, spread=False)
    ends = breakdown.interval(curve, point, name, group)
    return f"{mean} ({' to '.join(number([end], metric) for end in ends)})" if ends else mean


def _difference(each: Comparison) -> str:
    if each.estimate is None:
        return UNDEFINED
    figures = Figures.of(each)
    return f"{figures.value} ({figures.interval})"


def _basis(each: Comparison) -> str:
    """Where two systems are compared, or why they are not."""
    both = f"{each.curve.title} and {each.baseline.title}"
    if each.obstacle:
        return f"{both}: {each.obstacle}."
    if each.latencies:
        return f"{both} are compared at {where(each)} on the whole test set."
    which = "Latencies of " * each.declared.latency
    return f"{which}{both} are compared at {where(each)}."
