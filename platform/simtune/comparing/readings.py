"""What the stored results show of two systems: their difference on a metric, and at a look."""

import collections
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import Curve, latency_axis
from simtune.comparing.pairs import Pair
from simtune.comparing.sentences import Members
from simtune.evidence.differences import Difference, compare_curves, compare_points
from simtune.evidence.verdicts import Reading
from simtune.metric import with_role
from simtune.stored import SweepRecord


@dataclass(frozen=True)
class Guard:
    metric: str
    margin: float
    difference: Difference


def primary_metric(record: SweepRecord) -> str | None:
    """The one named, else the first objective, else quality: without references, its estimate."""
    tests = [row for model in record.finals for row in model.rows if row.split != "valid"]
    names = (with_role(record.metrics, role) for role in ("quality", "quality_estimate"))
    quality = [n for n in names if n and any(row.metrics.get(n) is not None for row in tests)]
    directed = [name for name, metric in record.metrics.items() if metric.direction]
    return record.primary or next(iter([*record.objectives, *quality, *directed]), None)


class Readings:
    """Of one sweep."""

    def __init__(self, record: SweepRecord, checks: Comparability) -> None:
        self._record, self._checks = record, checks
        self.primary = primary_metric(record)
        self._states: dict[str, dict[int, str]] = collections.defaultdict(dict)
        for model in record.finals:
            self._states[model.cell][model.seed] = model.state
        self._crashed = any(trial.state == "failed" for trial in record.trials)
        self._readings: dict[tuple[Pair, int], Reading | None] = {}

    def at_look(self, pair: Pair, count: int) -> Reading | None:
        """None until all the seeds of the look have ended, and every search has."""
        if (pair, count) not in self._readings:
            self._readings[pair, count] = self._read(pair, self._record.question.seeds[:count])
        return self._readings[pair, count]

    def _read(self, pair: Pair, seeds: Sequence[int]) -> Reading | None:
        assert self.primary
        cells = [*pair.curve.cells, *pair.baseline.cells]
        trained = [self._states[cell.name] for cell in cells if self._states[cell.name]]
        open_seeds = any(s.get(n) in (None, "waiting", "running") for s in trained for n in seeds)
        if self._crashed or open_seeds or any(cell.state == "searching" for cell in cells):
            return None
        difference = self.differences(pair, self.primary, seeds)[0]
        reading = Reading(difference, self.lost(pair, seeds))
        if (guard := self.guard(pair, seeds)) is None or difference.estimate is None:
            return reading
        if (estimate := guard.difference.estimate) is None:
            return replace(reading, guard="unknown" if self._declared_pitfall else "kept")
        better = self._record.metrics[guard.metric].direction
        loss = -estimate.value if better == "max" else estimate.value
        return replace(reading, guard="broken" if loss > guard.margin + 1e-9 else "kept")

    @property
    def _declared_pitfall(self) -> bool:
        return bool(self.primary and self._record.metrics[self.primary].pitfall)

    def lost(self, pair: Pair, seeds: Collection[int]) -> int:
        """How many of these diverged or failed, in either system."""
        states = [self._states[cell.name] for cell in (*pair.curve.cells, *pair.baseline.cells)]
        return sum(any(own.get(seed) in ("diverged", "failed") for own in states) for seed in seeds)

    def guard(self, pair: Pair, seeds: Collection[int]) -> Guard | None:
        """Without references, an estimate of quality stands in for it."""
        metrics = self._record.metrics
        if not (self.primary and (name := metrics[self.primary].guard)):
            return None
        estimates = (n for n, metric in metrics.items() if metric.role == "quality_estimate")
        if pair.curve.seeds:
            name = next(filter(pair.curve.has, [name, *estimates]), name)
        if name not in metrics:
            return Guard(name, 0, Difference(0, obstacle="it is not among evaluate.metrics"))
        margin = self._record.question.margins.get(name, metrics[name].margin)
        # Where the question is latency itself, quality is compared where that is.
        found = self.differences(pair, name, seeds, at_latency=not metrics[self.primary].latency)
        return Guard(name, margin, found[0])

    def differences(
        self,
        pair: Pair,
        metric: str,
        seeds: Collection[int] | None,
        by_setting: bool = False,
        at_latency: bool = True,
        members: Members = None,
    ) -> list[Difference]:
        """That of the whole curves comes first."""
        whole_sides = map(self._checks.with_lag, (pair.curve, pair.baseline))
        sides = [side if seeds is None else side.on_seeds(seeds) for side in whole_sides]
        curve, baseline = sides
        if obstacle := self._absent(pair, *sides):
            return [Difference(0, obstacle=obstacle)]
        count = 1 if curve.fixed and baseline.fixed else min(len(side.seeds) for side in sides)
        if not (curve.has(metric) and baseline.has(metric)):
            several = len(curve.points[0].rows[curve.seeds[0]]) > 1
            where = "some test set; --split picks one" if several else "these sentences"
            return [Difference(count, obstacle=f"it is undefined on {where}")]
        declared, axis, checks = curve.record.metrics, latency_axis([curve]), self._checks
        if obstacle := checks.obstacle(curve, baseline, metric):
            return [Difference(count, obstacle=obstacle)]
        timed = axis and curve.has(axis) and baseline.has(axis)
        if not (timed and at_latency) or declared[metric].latency:
            axis = None
        ours, theirs = (checks.sentences.sample(side, metric, axis, members) for side in sides)
        if axis and (obstacle := checks.obstacle(curve, baseline, axis)):
            whole = Difference(count, obstacle=obstacle)
        else:
            whole = compare_curves(ours, theirs, declared[axis] if axis else None)
        several = by_setting and len(curve.points) > 1
        return [whole, *(compare_points(ours, theirs) if several else ())]

    def _absent(self, pair: Pair, curve: Curve, baseline: Curve) -> str | None:
        if not baseline.cells:
            return "the latter has no result at this place on the grid"
        for whole, part in ((pair.curve, curve), (pair.baseline, baseline)):
            if whole.seeds and not part.seeds and self._record.search_seed in whole.seeds:
                return (
                    "the search chose its winner on their only seed; add seeds, such as with "
                    "seeds: {min: 3, max: 8}"
                )
            if not part.seeds:
                return f"{part.title} has no result"
        return None
