"""A result's sentences, in the form that MLflow shows as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from simtune.scores import read_details
from simtune.store.store import Store

_COLUMNS = ("source", "output", "reference")
_MOST_LINES = 3000
"""Of each test set. A browser loads the table whole."""


def translations_table(
    store: Store, scorings: Mapping[str, Sequence[str]]
) -> dict[str, Any] | None:
    """`scorings` are by test set. A recipe that keeps no outputs has no table."""
    rows = []
    for test_set, refs in scorings.items():
        parts = (read_details(store.attempt(ref).result(), None, _COLUMNS) for ref in refs)
        details = {name: column for part in parts for name, column in part.items()}
        for line in range(min(len(details.get("output", ())), _MOST_LINES)):
            texts = (details[name][line] if name in details else "" for name in _COLUMNS)
            rows.append([*texts, test_set, line + 1])
    return {"columns": [*_COLUMNS, "test set", "line"], "data": rows} if rows else None
