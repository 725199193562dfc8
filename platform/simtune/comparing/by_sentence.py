"""A sweep's results with a row for each sentence."""

from collections.abc import Iterator
from typing import Any

from simtune.comparing.sentences import Sentences
from simtune.stored import ModelRecord, RowRecord, SweepRecord

_FIRST = ("source", "reference", "more_references", "output", "words", "delays")
"""Of the other details, those that are one value for a sentence make a column too."""
_HIDDEN = ("attention",)
"""A picture, packed as text."""


def scored_rows(
    record: SweepRecord, split: str | None = None
) -> Iterator[tuple[ModelRecord, RowRecord]]:
    """Those that have sentences of their own. The mean of several test sets stands for them all."""
    for model in record.finals:
        is_mean = any(row.split == split and not row.attempts for row in model.rows)
        for row in model.rows:
            wanted = row.split != "valid" if is_mean else split in (None, row.split)
            if wanted and row.attempts:
                yield model, row


def system_of(model: ModelRecord, row: RowRecord) -> dict[str, Any]:
    """The fields that say whose outputs these are."""
    named = model.model_dump(include={"variant", "cell", "params", "seed"})
    return named | {"split": row.split, "latency": row.latency, "model": model.id}


def sentence_rows(
    record: SweepRecord, sentences: Sentences, split: str | None = None
) -> Iterator[dict[str, Any]]:
    """One row for each final model, split, latency and sentence."""
    for model, row in scored_rows(record, split):
        system = system_of(model, row)
        columns = _columns(record, row, sentences)
        for line, values in enumerate(zip(*columns.values(), strict=True), 1):
            own = dict(zip(columns, values, strict=True))
            yield system | {"line": line} | own | {"overrides": record.overrides}


def _columns(record: SweepRecord, row: RowRecord, sentences: Sentences) -> dict[str, list[Any]]:
    details = sentences.details(row)
    columns = {name: details[name] for name in _FIRST if name in details} | {
        name: column
        for name, column in details.items()
        if not any(isinstance(value, list | dict) for value in column) and name not in _HIDDEN
    }
    values = {name: sentences.values(record, row, name) for name in row.metrics}
    count = max(map(len, (*columns.values(), *values.values())), default=0)
    # A score of the whole split, or of a part of it, says nothing of any one line.
    return columns | {n: v if len(v) == count else [None] * count for n, v in values.items()}
