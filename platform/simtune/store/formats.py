"""All that knows the records of earlier formats. Other code knows the current one alone.

Each record says which format it was written in, and is upgraded as it is read. So an old store
is never rewritten, and opens even if it is read-only. To change a record, raise `FORMAT` and add
a step to `_UPGRADES`. `tests/data/` has stores of each released format.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from simtune.metric import Figure
from simtune.store.files import digest

FORMAT = 2
Fields = dict[str, Any]
_NO_TRAININGS = ("text", "corpus", "import", "aligner", "decoding", "scoring", "analysis")
_ROLES = {
    "bleu": "quality",
    "bleu_round_trip": "quality_estimate",
    "al": "lag",
    "hr": "hallucination",
    "phs": "hallucinated",
    "hr_reference": "aligner_error",
    "empty": "check",
}
_COMPONENTS = {"bleu": 1, "bleu_ae": 2, "s_fluency": 3, "csd": 4, "s_faith": 5}
_FIGURES = (
    Figure("perturbation", "Words before the insertion", "BLEU against the unperturbed output"),
    Figure("unknown_chrf", "Sentence chrF", "Sentences %"),
    Figure("unknown_people", "People's score of the labelled translation", "Sentences %", True),
)
_AL: Fields = {"label": "AL", "direction": "min", "latency": True}
_SAYING_LESS = "a model can lower it by saying less"
_BLEU_OPTIONS, _UNLABELLED = ("lowercase", "tokenize", "language"), {"label": "", "direction": None}


def upgrade(path: Path, fields: Fields, written_in: int) -> Fields:
    """A record's fields in the current format."""
    name = "trial" if path.parent.name == "trials" and path.stem.isdigit() else path.stem
    for number in range(written_in, FORMAT):
        if step := _UPGRADES[number].get(name):
            fields = fields | step(fields)
    return fields


def _sweep_of_1(old: Fields) -> Fields:
    def refs(models: list[Fields]) -> list[str]:
        rows = (ref for m in models for row in m["rows"] for ref in row["attempts"])
        return [*(m["attempt"] for m in models if m["attempt"]), *rows]

    ended = old["state"] == "done"
    lost = [trial for trial in old["trials"] if ended and not trial["winner"]]
    kept = [trial for trial in old["trials"] if not ended or trial["winner"]]
    file = old["file"]  # as it was typed, so a relative one cannot be found again
    origin = {"path": file, "name": old["name"], "files": {}} if Path(file).is_absolute() else None
    ours = ":" not in old["pinned"]["trainable"]
    scored = dict.fromkeys(("bleu", "chrf", "phs"), _UNLABELLED) | ({"al": _AL} if ours else {})
    unreported = {name: metric for name, metric in scored.items() if name not in old["metrics"]}
    search_seed = old["trials"][0]["seed"] if old["trials"] else None
    return {
        **{part: list(map(_model_of_1, old[part])) for part in ("trials", "finals")},
        "cells": [_cell_of_1(cell, old["finals"]) for cell in old["cells"]],
        "metrics": {n: _metric_of_1(n, metric, ours) for n, metric in old["metrics"].items()},
        "unreported": {n: _metric_of_1(n, metric, ours) for n, metric in unreported.items()},
        "search_seed": search_seed,
        "question": _question_of_1(old, search_seed),
        "space": dict(_space_of_1((old["sweep"].get("search") or {}).get("space") or {})),
        "origin": origin,
        "used": refs([*kept, *old["finals"]]),
        "tried": refs(lost),
    }


def _question_of_1(old: Fields, search_seed: int | None) -> Fields:
    seeds = [int(seed) for seed in old["sweep"].get("seeds", [1]) if int(seed) != search_seed]
    against = {cell["variant"]: cell["against"] for cell in old["cells"]}
    first, written = next(iter(against)), len(old["sweep"].get("variants") or ()) > 1
    return {
        "headline": [name for name in against if against[name] == first or not written],
        "margins": {},
        "seeds": seeds,
        "looks": [len(seeds)],
        "look_count": 1,
    }


def _metric_of_1(name: str, old: Fields, ours: bool) -> Fields:
    """Format 1 declared none of this, and gave each of these names one meaning."""
    options = () if name.startswith(("bleu", "robustness")) else _BLEU_OPTIONS
    reverse = ["model"] if name == "bleu_round_trip" else []
    return old | {
        "role": _ROLES.get(name),
        "tolerance": 0.02 if name.startswith("ap") else 0.2,
        "judges": ["aligner", "language_model", "judge", "metric", *reverse],
        "signature": f"{name}_signature",
        "ignores": ["latency", "beam", *options],
        "component": _COMPONENTS.get(name),
        "figures": _FIGURES,
        "guard": "bleu" if ours and not name.startswith(("bleu", "chrf", "comet")) else None,
        "margin": 1 if name in ("bleu", "bleu_round_trip", "hr") else 0,
        "bounds": (0, 100) if name.startswith(("bleu", "chrf", "hr", "phs")) else (None, None),
        "pitfall": old.get("pitfall") or (_SAYING_LESS if name in ("hr", "phs") else None),
    }


def _cell_of_1(old: Fields, finals: list[Fields]) -> Fields:
    def values(label: str) -> dict[str, str]:
        parts = re.split(r",(?=[\w.]+=)", label)  # a list has commas of its own
        return dict(part.partition("=")[::2] for part in parts if part)

    place = old["curve"].removeprefix(old["variant"]).removeprefix("/")
    first = next((model for model in finals if model["cell"] == old["name"]), None)
    system = first and digest([first["key"], [row["attempts"] for row in first["rows"]]])
    return old | {"point": values(old["point"]), "place": values(place), "system": system}


def _space_of_1(section: Fields, prefix: str = "") -> Iterator[tuple[str, Fields]]:
    for name, written in section.items():
        if all(isinstance(child, dict) for child in written.values()):
            yield from _space_of_1(written, f"{prefix}{name}.")
        else:
            fields = written | {"items": written.get("subset")}
            yield prefix + name, {key: value for key, value in fields.items() if value}


def _model_of_1(old: Fields) -> Fields:
    """Its notes were not kept by row, so only one that all rows agree on is known for each."""
    topics = ("bleu_signature", "chrf_signature", "aligner")
    notes = {t: texts[0] for t, texts in old["notes"].items() if t in topics and len(texts) == 1}
    return old | {"rows": [row | {"notes": notes} for row in old["rows"]]}


def _trial_of_1(old: Fields) -> Fields:
    pruning = {decision["basis"]: decision} if (decision := old.get("verdict")) else {}
    return {"pruning": pruning, "previous": None, "run": "", "search": "", "seed": None}


_UPGRADES: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    1: {
        "attempt": lambda old: {"training": old["kind"] not in _NO_TRAININGS},
        "manifest": lambda old: {"points": None},
        "ledger": lambda old: {"search_seconds": {"": old["search_seconds"]}, "rerun": {}},
        "sweep": _sweep_of_1,
        "trial": _trial_of_1,
    },
}
"""For each format and name of a record, the fields that the next format adds or changes."""
