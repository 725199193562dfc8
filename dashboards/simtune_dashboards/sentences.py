"""What the store holds on each sentence of a result, and its metrics on resamples of them."""

import hashlib
import importlib.metadata
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simtune._shared import CURVES_FILE, read_details
from simtune.evidence.inference import RESAMPLES, Array, resamples, score_sums
from simtune.recipe import ratio, read_statistics
from simtune.stored import Home, RowRecord, Scoring, SweepRecord, scorings
from simtune_dashboards.curves import Curve, Point

Score = Callable[[Sequence[float]], float | None]
_JUDGES = ("aligner", "language_model", "judge", "metric")
"""Names of a scoring stage's inputs."""
_OF_THE_SYSTEM = {"latency", "beam"}
_OF_BLEU, _BLEU_OPTIONS = ("bleu", "robustness"), {"lowercase", "tokenize", "language"}


class Sentences:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._scorings: dict[tuple[str, ...], list[Scoring]] = {}
        self._statistics: dict[Path, dict[str, Array]] = {}
        self._draws: dict[tuple[str, ...], Array] = {}
        self._texts: dict[tuple[str, ...], str] = {}
        self._recipes: dict[str, Any] = {}

    def scorings(self, row: RowRecord) -> list[Scoring]:
        key = tuple(row.attempts)
        if key not in self._scorings:
            self._scorings[key] = scorings(row, self.home)
        return self._scorings[key]

    def statistics(self, row: RowRecord) -> dict[str, Array]:
        parts = map(self._own_statistics, self.scorings(row))
        return {name: values for part in parts for name, values in part.items()}

    def _own_statistics(self, scoring: Scoring) -> dict[str, Array]:
        if scoring.out not in self._statistics:
            self._statistics[scoring.out] = read_statistics(scoring.out)
        return self._statistics[scoring.out]

    def details(self, row: RowRecord, chosen: Sequence[int] | None = None) -> dict[str, list[Any]]:
        parts = (read_details(scoring.out, chosen) for scoring in self.scorings(row))
        return {name: column for part in parts for name, column in part.items()}

    def lines(self, row: RowRecord) -> dict[str, dict[str, list[list[float]]]]:
        """The curves that its analyses drew, by figure and line."""
        files = (scoring.out / CURVES_FILE for scoring in self.scorings(row))
        return {k: v for f in files if f.is_file() for k, v in json.loads(f.read_text()).items()}

    def text(self, row: RowRecord) -> str:
        """Equal for two rows that score the same sources against the same references."""
        key = tuple(sorted({scoring.inputs.get("text", "") for scoring in self.scorings(row)}))
        if key not in self._texts:
            details = self.details(row)
            content = json.dumps(
                [details.get(n) for n in ("source", "reference", "more_references")]
            )
            self._texts[key] = hashlib.sha256(content.encode()).hexdigest()
        return self._texts[key]

    def judge(self, point: Point, metric: str) -> list[Any]:
        """All that a metric depends on but the system. Values compare only where it is equal."""
        found: list[Any] = []
        ignored = _OF_THE_SYSTEM | (set() if metric.startswith(_OF_BLEU) else _BLEU_OPTIONS)
        for row in next(iter(point.rows.values())):
            found.append(self.text(row))
            for scoring in self.scorings(row):
                if metric in self._own_statistics(scoring):
                    reverse = ["model"] if metric == "bleu_round_trip" else []
                    found += [scoring.inputs.get(name) for name in (*_JUDGES, *reverse)]
                    found.append({k: v for k, v in scoring.settings.items() if k not in ignored})
        return found

    def can_resample(self, curve: Curve, metric: str) -> bool:
        row = curve.points[0].rows[curve.seeds[0]][0]
        return self.score(curve.record, row, metric) is not None

    def score(self, record: SweepRecord, row: RowRecord, metric: str) -> Score | None:
        """The function behind a row's score, if it has sentence statistics that give that score.

        Only installed recipes are asked for theirs: no code is loaded that the store names.
        """
        name = record.pinned["trainable"]
        if name not in self._recipes:
            installed = importlib.metadata.entry_points(group="simtune.recipes")
            self._recipes[name] = installed[name].load().metrics if name in installed.names else {}
        score: Score = getattr(self._recipes[name].get(metric), "score", ratio)
        statistics, stored = self.statistics(row).get(metric), row.metrics.get(metric)
        if statistics is None or stored is None or (score is ratio and statistics.shape[1] != 2):
            return None
        again = score(statistics.sum(axis=0).tolist())
        return score if again is not None and math.isclose(again, stored, abs_tol=1e-9) else None

    def draws(self, curve: Curve, metric: str, seeds: Sequence[int]) -> Array:
        """[seeds, 1 + resamples, points]. Each test set is resampled by itself."""
        values = [
            [
                np.mean(
                    [self._row_draws(curve.record, row, metric) for row in point.rows[seed]], axis=0
                )
                for point in curve.points
            ]
            for seed in seeds
        ]
        return np.array(values).transpose(0, 2, 1)

    def _row_draws(self, record: SweepRecord, row: RowRecord, metric: str) -> Array:
        key = (metric, *row.attempts)
        if key not in self._draws:
            if score := self.score(record, row, metric):
                statistics = self.statistics(row)[metric]
                draws = score_sums(resamples(len(statistics), self.text(row)) @ statistics, score)
            else:
                draws = np.full(1 + RESAMPLES, row.metrics.get(metric), dtype=np.float64)
            self._draws[key] = draws
        return self._draws[key]
