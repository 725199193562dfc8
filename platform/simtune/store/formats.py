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

FORMAT = 2
Fields = dict[str, Any]
_NO_TRAININGS = ("text", "corpus", "import", "aligner", "decoding", "scoring", "analysis")
_ROLES = {
    "bleu": "quality",
    "bleu_round_trip": "quality_estimate",
    "al": "lag",
    "hr": "hallucination",
    "phs": "hallucinated",
    "empty": "check",
}
_COMPONENTS = {"bleu": 1, "bleu_ae": 2, "s_fluency": 3, "csd": 4, "s_faith": 5}
_FIGURES = (
    Figure("perturbation", "Words before the insertion", "BLEU against the unperturbed output"),
    Figure("unknown_chrf", "Sentence chrF", "Sentences %"),
    Figure("unknown_people", "People's score of the labelled translation", "Sentences %", True),
)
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
    unreported = sorted({"bleu", "chrf", "phs"} - old["metrics"].keys())
    return {
        **{part: list(map(_model_of_1, old[part])) for part in ("trials", "finals")},
        "cells": list(map(_cell_of_1, old["cells"])),
        "metrics": {name: _metric_of_1(name, metric) for name, metric in old["metrics"].items()},
        "unreported": {name: _metric_of_1(name, _UNLABELLED) for name in unreported},
        "space": dict(_space_of_1((old["sweep"].get("search") or {}).get("space") or {})),
        "origin": origin,
        "used": refs([*kept, *old["finals"]]),
        "tried": refs(lost),
    }


def _metric_of_1(name: str, old: Fields) -> Fields:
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
    }


def _cell_of_1(old: Fields) -> Fields:
    def values(label: str) -> dict[str, str]:
        parts = re.split(r",(?=[\w.]+=)", label)  # a list has commas of its own
        return dict(part.partition("=")[::2] for part in parts if part)

    place = old["curve"].removeprefix(old["variant"]).removeprefix("/")
    return old | {"point": values(old["point"]), "place": values(place)}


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
    return {"pruning": pruning, "previous": None, "run": "", "search": ""}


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
