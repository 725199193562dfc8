"""The sentences that the page holds: all of them, or as many as fit."""

import base64
import functools
import gzip
import itertools
import json
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from simtune._shared import distinct, with_role
from simtune.comparing.curves import Curve, Point
from simtune.comparing.sentences import Sentences
from simtune.recipe import Metric
from simtune.stored import RowRecord

MOST_BYTES = 10_000_000
_SHARED = ("source", "reference", "hallucinated")
_OWN = (
    "source_words",
    "words",
    "delays",
    "attention",
    "unaligned",
    "reconstruction",
    "round_trip",
    "detector_pieces",
    "detector_marks",
)
_TRIED = 30

Systems = Sequence[tuple[Curve, Point, RowRecord]]


def explorer_data(curves: Sequence[Curve], sentences: Sentences) -> list[str]:
    """For each test set, its systems at their first seed, as gzipped JSON in base 64."""
    sets: dict[str, list[tuple[Curve, Point, RowRecord]]] = {}
    for curve in curves:
        for point in curve.points:
            for row in point.rows[curve.seeds[0]]:
                if "output" in sentences.details(row, []):
                    sets.setdefault(sentences.text(row), []).append((curve, point, row))
    names = distinct([row.split for (_, _, row), *_ in sets.values()])
    return [
        _fit(name, systems, sentences, MOST_BYTES // len(sets))
        for name, systems in zip(names, sets.values(), strict=True)
    ]


def _fit(name: str, systems: Systems, sentences: Sentences, most_bytes: int) -> str:
    orders, total = _orders(systems, sentences), len(sentences.details(systems[0][2])["output"])
    values = {
        order: np.array([_values(order, row, sentences, total) for _, _, row in systems])
        for order in orders
    }
    pack = functools.partial(_pack, name, systems, sentences, orders, values, total)
    each = len(pack(min(total, _TRIED))) / min(total, _TRIED)
    count = max(1, min(total, int(most_bytes / each)))
    while len(packed := pack(count)) > most_bytes and count > 1:
        count = max(1, int(0.95 * count * most_bytes / len(packed)))
    return packed


def _orders(systems: Systems, sentences: Sentences) -> dict[str, Metric]:
    """The metrics that sentences can be sorted by. What the sweep is about comes first.

    They are those of hallucination, and any whose stage keeps a detail of the same name.
    """
    found = {
        name: metric
        for curve, _, row in systems
        for details, defined in [(sentences.details(row, []), sentences.statistics(row))]
        for name, metric in curve.record.metrics.items()
        if name in defined and (metric.role == "hallucination" or name in details)
    }
    record = systems[0][0].record
    first = (name for name in (record.primary, *record.objectives) if name and name in found)
    return {name: found[name] for name in (*first, *found)}


def _values(metric: str, row: RowRecord, sentences: Sentences, total: int) -> Any:
    found = sentences.statistics(row).get(metric)
    if found is None:
        return np.full(total, np.nan)
    return np.where(found[:, 1] > 0, found[:, 0], np.nan)


def _choose(rates: Any, count: int) -> tuple[list[int], list[int]]:
    """Half are the worst, which the systems name in turn. The rest are a seeded sample."""
    total = rates.shape[1]
    if count == total:
        return [], list(range(total))
    ranked = np.argsort(-rates[np.isfinite(rates).any(axis=1)], axis=1, kind="stable").T.ravel()
    worst = list(itertools.islice(dict.fromkeys(ranked.tolist()), count // 2))
    others = sorted(set(range(total)) - set(worst))
    return worst, random.Random(1).sample(others, count - len(worst))


def _pack(
    split: str,
    systems: Systems,
    sentences: Sentences,
    orders: dict[str, Metric],
    values: dict[str, Any],
    total: int,
    count: int,
) -> str:
    signs = {name: -1 if metric.direction == "max" else 1 for name, metric in orders.items()}
    first = next(iter(orders), None)
    badness = signs[first] * values[first] if first else np.full((1, total), np.nan)
    worst, sampled = _choose(badness, count)
    chosen = sorted(worst + sampled)
    note = f"All {total:,} sentences, at each system's first seed."
    if len(chosen) < total:
        by_rank = f"the {len(worst):,} worst by {orders[first].label} and " if first else ""
        note = (
            f"To keep this file small, it holds {len(chosen):,} of the {total:,} sentences: "
            f"{by_rank}a seeded sample of {len(sampled):,}, at each system's first seed. All "
            "tables and figures use every sentence."
        )
    data: dict[str, Any] = {
        "name": split,
        "note": note,
        "lines": chosen,
        "metrics": [{"name": n, "label": m.label, "sign": signs[n]} for n, m in orders.items()],
        "systems": [],
    }
    for index, (curve, point, row) in enumerate(systems):
        details = sentences.details(row, chosen)
        data = {key: details[key] for key in (*_SHARED, "source_words") if key in details} | data
        system: dict[str, Any] = {
            key: details[key] for key in _OWN if key in details and details[key] != data.get(key)
        }
        system["spaced"] = all(
            " ".join(w) == o for w, o in zip(details["words"], details["output"], strict=True)
        )
        system |= {"name": curve.title_at(point), "setting": point.setting}
        floor = with_role(curve.record.metrics, "aligner_error")
        system["aligner_error"] = row.metrics.get(floor or "")
        system["scores"] = {
            name: [
                None if np.isnan(value) else value for value in own[index, chosen].round(1).tolist()
            ]
            for name, own in values.items()
        }
        data["systems"].append(system)
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def detector_examples(
    curves: Sequence[Curve], sentences: Sentences
) -> dict[str, list[list[tuple[str, bool]]]]:
    """The attribution paper's Table 2: the first sentences of each label, piece by piece."""
    for curve in curves:
        row = curve.points[0].rows[curve.seeds[0]][0]
        if "detector_marks" in sentences.details(row, []):
            details = sentences.details(row)
            columns = [details[f"detector_{name}"] for name in ("label", "pieces", "marks")]
            return {
                title: [
                    list(zip(pieces, marks, strict=True))
                    for label, pieces, marks in zip(*columns, strict=True)
                    if marks and label is flag
                ][:8]
                for title, flag in (("Hallucinated", True), ("Clean", False))
            }
    return {}
