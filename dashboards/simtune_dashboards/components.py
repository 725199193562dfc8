"""Systems side by side at one latency: KD-SiMT's Tables 1 and 3."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtune.evidence.inference import Array
from simtune.evidence.latency import interpolate
from simtune.stored import RowRecord
from simtune_dashboards.comparison import baseline_of
from simtune_dashboards.curves import Curve, Point, latency_axis, metrics_of
from simtune_dashboards.sentences import Sentences
from simtune_dashboards.tables import Table, number

COMPONENTS = ("bleu_ae", "s_fluency", "csd", "s_faith")
_SUBSETS = {"all": None, "hallucinated": True, "clean": False}


class AtLatency:
    def __init__(self, curves: Sequence[Curve], sentences: Sentences) -> None:
        self._curves, self._sentences = curves, sentences
        self._metrics, self._axis = metrics_of(curves), latency_axis(curves)
        self._values = functools.cache(self._uncached_values)

    def choices(self) -> list[float]:
        """Round latencies within the range of the systems that have more than one."""
        known = [
            curve.mean(point, self._axis) or 0
            for curve in self._curves
            if self._axis and curve.has(self._axis) and len(curve.points) > 1
            for point in curve.points
        ]
        if not known or min(known) == max(known):
            return []
        step = next(
            s
            for s in (0.05, 0.1, 0.25, 0.5, 1, 2, 5, math.inf)
            if max(known) - min(known) <= 16 * s
        )
        return [
            round(n * step, 2)
            for n in range(math.ceil(min(known) / step), math.floor(max(known) / step) + 1)
        ]

    def ablation(self, at: float | None) -> Table:
        rows = [
            [name, *(self._cell(curve, metric, at, None, None) for metric in self._metrics)]
            for name, curve in self._systems()
        ]
        header = ["System", *(metric.label for metric in self._metrics.values())]
        return Table(self._title("Ablation", at), header, rows, 1, self._notes())

    def components(self, at: float | None) -> Table | None:
        names = [name for name in ("bleu", *COMPONENTS) if name in self._metrics]
        judges = {curve: baseline_of(curve, self._curves) for _, curve in self._systems()}
        if len(names) < 2 or not all(judge.has("hr") for judge in judges.values()):
            return None
        points = {judge: judge.nearest(self._axis, at) for judge in judges.values()}
        shown = [*filter(None, [self._axis]), *names]
        rows = [
            [
                name,
                subset,
                *(
                    self._cell(curve, m, at, points[judge], None if m == self._axis else flag)
                    for m in shown
                ),
            ]
            for (name, _), (curve, judge) in zip(self._systems(), judges.items(), strict=True)
            for subset, flag in _SUBSETS.items()
        ]
        header = ["System", "Sentences", *(self._metrics[name].label for name in shown)]
        shares = (
            f"{self._share(point):.1f}% in {judge.label(point)}" for judge, point in points.items()
        )
        note = (
            "Hallucinated are the sentences on which a system's baseline has an HR above 20: "
            f"{'; '.join(shares)}. These are the baseline's own failures, so even another seed of "
            "it would look better on them."
        )
        return Table(self._title("Components", at), header, rows, 2, [note, *self._notes()])

    def _share(self, judge: Point) -> float:
        rows = (row for own in judge.rows.values() for row in own)
        return 100 * float(np.mean([self._members(row)[True].mean() for row in rows]))

    def _systems(self) -> list[tuple[str, Curve]]:
        """Without a measure of latency, each point stands alone."""
        return [
            each
            for curve in self._curves
            for each in (
                [(curve.name, curve)]
                if self._axis and curve.has(self._axis)
                else [(curve.label(p), replace(curve, points=[p])) for p in curve.points]
            )
        ]

    def _title(self, name: str, at: float | None) -> str:
        if self._axis is None or at is None:
            return name
        return f"{name} at {self._metrics[self._axis].label} {round(at, 2):g}"

    def _notes(self) -> list[str]:
        notes = ["± is the standard deviation over seeds."] * any(
            len(c.seeds) > 1 for c in self._curves
        )
        if self._axis:
            notes.append(
                "Values are interpolated along each curve. A system that does not reach this "
                "latency stands at its nearest one, which its row gives."
            )
        return notes

    def _cell(
        self, curve: Curve, metric: str, at: float | None, judge: Point | None, flag: bool | None
    ) -> str:
        values = self._values(curve, metric, None if flag is None else judge, flag)
        if len(curve.points) > 1:
            assert self._axis and at is not None
            values = interpolate(
                self._values(curve, self._axis, None, None), values, np.array([at])
            )
        return number(
            [v if math.isfinite(v) else None for v in values[:, 0]], self._metrics[metric]
        )

    def _uncached_values(
        self, curve: Curve, metric: str, judge: Point | None, flag: bool | None
    ) -> Array:
        """[seeds, points], on all sentences or on one of the judge's subsets."""
        values = [
            [
                point.value(metric, seed)
                if judge is None or flag is None
                else self._subset_score(
                    curve,
                    point.rows[seed],
                    metric,
                    judge.rows.get(seed) or next(iter(judge.rows.values())),
                    flag,
                )
                for point in curve.points
            ]
            for seed in curve.seeds
        ]
        return np.array(values, dtype=np.float64)

    def _subset_score(
        self,
        curve: Curve,
        rows: Sequence[RowRecord],
        metric: str,
        judged: Sequence[RowRecord],
        flag: bool,
    ) -> float | None:
        sentences, scores = self._sentences, []
        if list(map(sentences.text, rows)) != list(map(sentences.text, judged)):
            return None
        for row, other in zip(rows, judged, strict=True):
            if (score := sentences.score(curve.record, row, metric)) is None:
                return None
            members = self._members(other)[flag]
            scores.append(score((members @ sentences.statistics(row)[metric]).tolist()))
        return float(np.mean(np.array(scores, dtype=np.float64)))

    def _members(self, row: RowRecord) -> dict[bool, Array]:
        """`phs` is 100 for a hallucinated sentence, and counts only those that have a word."""
        percent, defined = self._sentences.statistics(row)["phs"].T
        return {True: percent / 100, False: defined - percent / 100}
