"""What the store holds on each sentence of a result, and its metrics on resamples of them."""

import collections
import functools
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simtune.comparing.curves import Curve
from simtune.evidence.differences import Sample
from simtune.evidence.inference import RESAMPLES, Array, Score, resamples, score_sums
from simtune.installed import registered
from simtune.metric import of_sentences
from simtune.recipe import Metric, ratio, read_statistics
from simtune.scores import CURVES_FILE, GROUPS_KIND, Grouping, read_details, read_grouping
from simtune.stored import Home, RowRecord, Scoring, SweepRecord, scorings

Members = tuple[int, ...] | None
"""Some sentences of one test set, by their places in it. None stands for all."""


class Sentences:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._scorings: dict[tuple[str, ...], list[Scoring]] = {}
        self._draws: dict[Members, dict[tuple[str, ...], Array]] = collections.defaultdict(dict)
        self._grouping = functools.cache(read_grouping)
        self._resamples, self._waits = functools.cache(resamples), functools.cache(_waits)
        self._statistics, self._texts = functools.cache(read_statistics), functools.cache(_text)

    def scorings(self, row: RowRecord) -> list[Scoring]:
        key = tuple(row.attempts)
        if key not in self._scorings:
            self._scorings[key] = scorings(row, self._home)
        return self._scorings[key]

    def statistics(self, row: RowRecord) -> dict[str, Array]:
        """Of the metrics that are defined."""
        return {
            name: values
            for scoring in self.scorings(row)
            for name, values in self._statistics(scoring.out).items()
            if name in scoring.metrics
        }

    def details(self, row: RowRecord, chosen: Sequence[int] | None = None) -> dict[str, list[Any]]:
        parts = (read_details(scoring.out, chosen) for scoring in self.scorings(row))
        return {name: column for part in parts for name, column in part.items()}

    def groupings(self, row: RowRecord) -> list[Grouping]:
        """A row without any is not opened."""
        if not any(ref.startswith(f"{GROUPS_KIND}/") for ref in row.attempts):
            return []
        return [found for each in self.scorings(row) if (found := self._grouping(each.out))]

    def lines(self, scoring: Scoring) -> dict[str, dict[str, list[list[float]]]]:
        """The curves that an analysis drew, by figure and line."""
        file = scoring.out / CURVES_FILE
        return dict(json.loads(file.read_text())) if file.is_file() else {}

    def text(self, row: RowRecord) -> str:
        """Equal for two rows that score the same sources against the same references.

        Where a recipe keeps no sources, the split's name stands for them.
        """
        return self._texts(*(scoring.out for scoring in self.scorings(row))) or row.split

    def is_offline(self, curve: Curve) -> bool:
        """Whether it has one point, at which it reads each source whole before it writes."""
        rows = curve.points[0].rows[curve.seeds[0]]
        outs = (scoring.out for row in rows for scoring in self.scorings(row))
        return len(curve.points) == 1 and set().union(*map(self._waits, outs)) == {True}

    def score(self, record: SweepRecord, row: RowRecord, metric: str) -> Score | None:
        """The function behind a row's score, if it has sentence statistics that give that score."""
        own = getattr(record.metrics.get(metric), "kind_of", None) or metric
        score: Score = getattr(_installed(record.pinned["trainable"]).get(own), "score", ratio)
        statistics, stored = self.statistics(row).get(metric), row.metrics.get(metric)
        if statistics is None or stored is None or (score is ratio and statistics.shape[1] != 2):
            return None
        again = score(statistics.sum(axis=0).tolist())
        return score if again is not None and math.isclose(again, stored, abs_tol=1e-9) else None

    def values(self, record: SweepRecord, row: RowRecord, metric: str) -> list[float | None]:
        """Each sentence's own, or none at all where the row's score is not made of such."""
        score = self.score(record, row, metric)
        return of_sentences(score, self.statistics(row)[metric].tolist()) if score else []

    def score_on(
        self, record: SweepRecord, row: RowRecord, metric: str, members: Members
    ) -> float | None:
        """A row's score on some sentences, as if the test set had no others."""
        score = self.score(record, row, metric)
        return score(self._of(row, metric, members).sum(axis=0).tolist()) if score else None

    def _of(self, row: RowRecord, metric: str, members: Members) -> Array:
        statistics = self.statistics(row)[metric]
        return statistics if members is None else statistics[list(members)]

    def sample(
        self, curve: Curve, metric: str, axis: str | None = None, members: Members = None
    ) -> Sample:
        """Each test set is resampled by itself. Latencies are always those of a whole one."""
        rows = [point.rows[seed] for seed in curve.seeds for point in curve.points]
        known = self._resample(curve.record, [row for own in rows for row in own], metric, members)
        means = [np.mean([known[metric, *r.attempts] for r in own], axis=0) for own in rows]
        draws = np.reshape(means, (len(curve.seeds), len(curve.points), -1)).transpose(0, 2, 1)
        resampled = (row for row in rows[0] if self.score(curve.record, row, metric))
        sentences = sum(len(self._of(row, metric, members)) for row in resampled)
        latencies = self.sample(curve, axis).draws if axis else None
        settings = [point.setting for point in curve.points]
        return Sample(curve.seeds, curve.fixed, settings, draws, sentences, latencies)

    def _resample(
        self, record: SweepRecord, rows: Sequence[RowRecord], metric: str, members: Members
    ) -> Mapping[tuple[str, ...], Array]:
        """In one product for each test set, whose counts are floats for that long only."""
        draws, by_set = self._draws[members], collections.defaultdict(list)
        for key, row in {(metric, *row.attempts): row for row in rows}.items():
            if key in draws:
                continue
            if score := self.score(record, row, metric):
                statistics = self._of(row, metric, members)
                by_set[len(statistics), self.text(row)].append((key, statistics, score))
            else:
                stored = row.metrics.get(metric) if members is None else None
                draws[key] = np.full(1 + RESAMPLES, stored, dtype=np.float64)
        for test_set, pending in by_set.items():
            keys, parts, scores = zip(*pending, strict=True)
            sums = self._resamples(*test_set).astype(np.float64) @ np.hstack(parts)
            ends = np.cumsum([part.shape[1] for part in parts])
            for key, own, function in zip(keys, np.hsplit(sums, ends[:-1]), scores, strict=True):
                draws[key] = _scores(own, function)
        return draws


def _scores(sums: Array, score: Score) -> Array:
    """A score may have a method `many`, which does all resamples at once."""
    if not hasattr(score, "many"):
        return score_sums(sums, score)
    return np.concatenate([score_sums(sums[:1], score), score.many(sums[1:])])


@functools.cache
def _installed(recipe: str) -> Mapping[str, Metric]:
    """Only installed recipes are asked for their metrics: no code is loaded that a store names."""
    installed = registered("recipes")
    return installed[recipe].load().metrics if recipe in installed.names else {}


def _waits(out: Path) -> set[bool]:
    """For the outputs that have delays, whether their first word waited for the whole source."""
    details = read_details(out, None, ["delays", "source_words"])
    pairs = zip(details.get("delays", []), details.get("source_words", []), strict=False)
    return {delays[0] >= len(source) for delays, source in pairs if delays}


def _text(*outs: Path) -> str | None:
    names = ["source", "reference", "more_references"]
    details = {n: column for out in outs for n, column in read_details(out, None, names).items()}
    content = list(map(details.get, names))
    return hashlib.sha256(json.dumps(content).encode()).hexdigest() if any(content) else None
