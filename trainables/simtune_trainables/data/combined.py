"""A split whose sides are all in one file."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from simtune.recipe import InputError
from simtune_trainables.data.files import content_suffix
from simtune_trainables.data.tabular import jsonl_rows, parquet_rows, tsv_rows
from simtune_trainables.data.wmt_xml import xml_rows

_FORMATS = {
    ".jsonl": "jsonl",
    ".json": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xml": "xml",
}


def format_of(path: Path) -> str:
    """Corpora with tabs go by many names, so any other is taken for TSV."""
    return _FORMATS.get(content_suffix(path), "tsv")


@dataclass(frozen=True)
class Reading:
    """How to get a source and its references out of a file. With the file, it decides the text."""

    format: str
    languages: tuple[str, ...]
    columns: tuple[str | int, ...] = ()
    """By default, the languages."""
    header: bool | None = None
    quoted: bool | None = None
    translators: tuple[str, ...] = ()

    def rows(self, path: Path) -> Iterator[list[str]]:
        columns = self.columns or self.languages
        if self.format == "xml":
            return xml_rows(path, self.languages, self.translators)
        if columns[0] in columns[1:]:
            raise InputError(
                f"{path}: column {columns[0]} would be both source and reference; name a column "
                "for each under `columns`"
            )
        if self.format == "tsv":
            return tsv_rows(path, columns, self.header, self.quoted, self.languages)
        return (jsonl_rows if self.format == "jsonl" else parquet_rows)(path, columns)

    def length(self, path: Path) -> int:
        """The number of rows, or an error if any is faulty."""
        return _count_rows(self, path, path.stat().st_mtime_ns, path.stat().st_size)


@functools.cache
def _count_rows(reading: Reading, path: Path, modified: int, size: int) -> int:
    if count := sum(1 for _ in reading.rows(path)):
        return count
    raise InputError(f"{path} is empty; give a file with one pair in each row")
