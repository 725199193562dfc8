"""What a row's stages keep beside scores: statistics, details and groups by sentence; curves."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simtune.metric import Metric

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SENTENCES_FILE, DETAILS_FILE, CURVES_FILE = "sentences.parquet", "details.parquet", "curves.json"
GROUPS_KIND, _GROUPS_FILE = "groups", "groups.json"
"""A stage of this kind keeps one `Grouping` of its row's sentences."""


def corpus_scores(
    statistics: Mapping[str, NDArray[np.float64]], metrics: Mapping[str, Metric]
) -> dict[str, float]:
    """Score statistics of shape [sentences, n]. A metric that is undefined is left out."""
    scores = {name: metrics[name].score(s.sum(axis=0).tolist()) for name, s in statistics.items()}
    return {name: score for name, score in scores.items() if score is not None}


def write_scores(
    out: Path, statistics: Mapping[str, NDArray[np.float64]], metrics: Mapping[str, Metric]
) -> dict[str, float]:
    """Keep each sentence's statistics, and return the scores for the stage's last `Progress`."""
    _write_columns(out / SENTENCES_FILE, {name: s.tolist() for name, s in statistics.items()})
    return corpus_scores(statistics, metrics)


def read_statistics(out: Path) -> dict[str, NDArray[np.float64]]:
    """What `write_scores` kept, if anything."""
    import numpy as np
    import pyarrow.parquet as pq

    if not (out / SENTENCES_FILE).is_file():
        return {}
    table = pq.ParquetFile(out / SENTENCES_FILE).read()  # `read_table` would import pandas
    return {
        name: np.asarray(column.combine_chunks().flatten(), np.float64).reshape(len(table), -1)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def write_details(out: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """Keep what a reader may want to see of each sentence, such as its text."""
    _write_columns(out / DETAILS_FILE, columns)


def read_details(
    out: Path, sentences: Sequence[int] | None = None, columns: Sequence[str] | None = None
) -> dict[str, list[Any]]:
    """What `write_details` kept, if anything: by default of all sentences, and in all columns."""
    import pyarrow.parquet as pq

    if not (out / DETAILS_FILE).is_file():
        return {}
    with pq.ParquetFile(out / DETAILS_FILE) as file:
        if sentences is not None and not sentences:
            return {name: [] for name in file.schema_arrow.names}
        table = file.read(columns)
    return dict((table if sentences is None else table.take(list(sentences))).to_pydict())


def write_curves(out: Path, curves: Mapping[str, Mapping[str, Sequence[Sequence[float]]]]) -> None:
    """Keep lines for the report: by figure and then by line, a list of (x, y)."""
    (out / CURVES_FILE).write_text(json.dumps(curves))


@dataclass(frozen=True)
class Grouping:
    """One way to sort a test set's sentences into groups, such as by domain."""

    name: str
    title: str
    """What the groups are by, as it stands inside a sentence."""
    groups: tuple[str, ...]
    """Those that have a sentence, in the order in which they are shown."""
    labels: tuple[str | None, ...]
    """Each sentence's group, if it is in one."""
    ordered: bool = False
    """Whether the groups are steps along a scale, so that a figure may join them."""

    def members(self, group: str) -> tuple[int, ...]:
        return tuple(index for index, label in enumerate(self.labels) if label == group)


def write_grouping(out: Path, grouping: Grouping) -> None:
    """The labels are a detail, in a column whose name no other detail has."""
    about = dict(vars(grouping))
    column = "group" if grouping.name == "group" else f"group_{grouping.name}"
    write_details(out, {column: about.pop("labels")})
    (out / _GROUPS_FILE).write_text(json.dumps(about))


def read_grouping(out: Path) -> Grouping | None:
    """What `write_grouping` kept, if anything."""
    if not (out / _GROUPS_FILE).is_file():
        return None
    about, [labels] = json.loads((out / _GROUPS_FILE).read_text()), read_details(out).values()
    return Grouping(**about | {"groups": tuple(about["groups"]), "labels": tuple(labels)})


def _write_columns(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(dict(columns)), path, compression="zstd")
