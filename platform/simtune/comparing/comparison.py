"""All comparisons of some sweeps, with the verdicts of those that decide."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import Curve, all_curves, baselines, metrics_of, records_of
from simtune.comparing.pairs import Families, Pair
from simtune.comparing.readings import Guard, Readings
from simtune.evidence.differences import Difference
from simtune.evidence.looks import Looks
from simtune.evidence.verdicts import Outcome, Question, Verdict, decide
from simtune.recipe import Metric
from simtune.stored import SweepRecord


@dataclass(frozen=True, kw_only=True)
class Comparison(Difference):
    pair: Pair
    metric: str
    primary: bool = False
    """Whether it is of two whole curves of one sweep, on that sweep's primary metric."""
    family: str | None = None
    """`headline` or `ablation`, if it is to be tested at all."""
    decision: Verdict | None = None
    guard: Guard | None = None
    lost: int = 0

    @property
    def curve(self) -> Curve:
        return self.pair.curve

    @property
    def baseline(self) -> Curve:
        return self.pair.baseline

    @property
    def declared(self) -> Metric:
        return self.curve.record.metrics[self.metric]

    @property
    def verdict(self) -> Outcome:
        if self.decision:
            return self.decision.outcome
        return "exploratory" if self.estimate else "not comparable"


def is_tuned_on(curve: Curve) -> bool:
    """Whether its rows are those by which a search chose, and so flatter the winners."""
    rows = (rows[0] for point in curve.points for rows in point.rows.values())
    return curve.record.search_seed is not None and any(row.split == "valid" for row in rows)


def compare(curves: Sequence[Curve], checks: Comparability, by_setting: bool) -> list[Comparison]:
    """Of `all_curves`. Those across sweeps only explore.

    `by_setting` adds those at single settings, and those on the metrics of analyses.
    """
    found: list[Comparison] = []
    readings = {id(record): Readings(record, checks) for record in records_of(curves)}
    for record in records_of(curves):
        own = [curve for curve in curves if curve.record is record]
        if any(curve.seeds for curve in own):
            found += _within_sweep(own, readings[id(record)], by_setting)
    for curve, baseline in baselines([curve for curve in curves if curve.seeds]).items():
        if curve.record is not baseline.record:
            tested = (c.on_seeds(c.record.question.seeds) for c in (curve, baseline))
            pair = Pair(*tested)
            if pair.curve.seeds and pair.baseline.seeds:
                differences = _by_metric(pair, readings[id(curve.record)], None, in_detail=False)
                found += (replace(each, pair=Pair(curve, baseline)) for each in differences)
    return found


def seeds_wanted(record: SweepRecord, checks: Comparability) -> tuple[dict[str, int], set[str]]:
    """By cell, how many seeds its comparisons need so far; and the cells that may need more."""
    curves = all_curves([record])
    families = Families(curves)
    wanted, growing = collections.defaultdict[str, int](int), set[str]()

    def cells(test: Hashable) -> list[str]:
        pairs = families.tests[test]
        return [cell.name for p in pairs for cell in (*p.curve.cells, *p.baseline.cells)]

    for test, verdict in _decide(record, families, Readings(record, checks)).items():
        for name in cells(test):
            wanted[name] = max(wanted[name], verdict.seeds)
        if verdict.outcome == "unfinished":
            growing.update(name for each in families.with_ablations(test) for name in cells(each))
    return wanted, growing


def _question(record: SweepRecord, primary: str) -> Question:
    asked = record.question
    direction = record.objectives.get(primary) or record.metrics[primary].direction
    looks = Looks(tuple(asked.looks), asked.look_count)
    return Question(direction or "max", asked.margins.get(primary), looks)


def _decide(record: SweepRecord, families: Families, readings: Readings) -> dict[Hashable, Verdict]:
    if readings.primary is None:
        return {}
    return decide(
        _question(record, readings.primary),
        families.headline,
        families.ablations,
        lambda test, seeds: readings.at_look(families.tests[test][0], seeds),
        ended=record.state in ("done", "failed"),
    )


def _within_sweep(
    curves: Sequence[Curve], readings: Readings, by_setting: bool
) -> Iterator[Comparison]:
    record, families = curves[0].record, Families(curves)
    testable, seeds = not any(map(is_tuned_on, curves)), record.question.seeds
    verdicts = _decide(record, families, readings) if testable else {}
    headline = set(families.headline)
    for test in families.ablations:  # each comes after the test whose gate it is behind
        if (found := verdicts.get(test)) and found.reading:
            # Seeds that another comparison asked for count too, if they were lost.
            lost = readings.lost(families.tests[test][0], seeds)
            verdicts[test] = found = replace(found, reading=replace(found.reading, lost=lost))
        for ablation in () if found and found.outcome == "helped" else families.ablations[test]:
            verdicts.pop(ablation, None)
    for pair in families.pairs:
        verdict, lost = verdicts.get(pair.test), readings.lost(pair, seeds)
        if pair.identical and readings.primary and testable:
            verdict = _of_one_system(pair, _question(record, readings.primary), readings)
        used = seeds[: verdict.seeds] if verdict else seeds
        family = "headline" if pair.test in headline else "ablation"
        for each in _by_metric(pair, readings, used, by_setting):
            if testable and each.metric == readings.primary and each.setting is None:
                yield replace(
                    each,
                    primary=True,
                    family=family if pair.test in families.ablations else None,
                    decision=verdict,
                    guard=readings.guard(pair, used) if each.estimate else None,
                    lost=lost,
                )
            else:
                yield each


def _of_one_system(pair: Pair, question: Question, readings: Readings) -> Verdict:
    """It needs no test, so it takes no share of the level, and asks for no seeds."""
    reading = readings.at_look(pair, question.looks.seeds[0])
    return Verdict(question, share=1, reading=reading, adjusted_p=1 if reading else None)


def _by_metric(
    pair: Pair, readings: Readings, seeds: Sequence[int] | None, in_detail: bool
) -> Iterator[Comparison]:
    sides = pair.curve, pair.baseline
    declared = pair.curve.record.metrics if in_detail else metrics_of(sides[:1])
    directed = [name for name, metric in declared.items() if metric.direction]
    for metric in dict.fromkeys(filter(None, [readings.primary, *directed])):
        if metric == readings.primary or all(side.seeds and side.has(metric) for side in sides):
            for each in readings.differences(pair, metric, seeds, by_setting=in_detail):
                yield Comparison(**vars(each), pair=pair, metric=metric)
