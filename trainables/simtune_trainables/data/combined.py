"""A split whose sides are all in one file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from simtune.recipe import InputError
from simtune_trainables.data.files import content_suffix
from simtune_trainables.data.records import json_rows, parquet_rows
from simtune_trainables.data.tabular import Header, Quoted, check_tsv, rows_above, tsv_rows
from simtune_trainables.data.tmx import tmx_rows
from simtune_trainables.data.wmt_xml import xml_rows

_FORMATS = {
    ".jsonl": "jsonl",
    ".json": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".tmx": "tmx",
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
    header: Header = None
    quoted: Quoted = None
    translators: tuple[str, ...] = ()

    def rows(self, path: Path) -> Iterator[list[str]]:
        columns = self.columns or self.languages
        if self.format == "xml":
            return xml_rows(path, self.languages, self.translators)
        if self.format == "tmx":
            return tmx_rows(path, self.languages)
        if columns[0] in columns[1:]:
            raise InputError(
                f"{path}: column {columns[0]} would be both source and reference; name a column "
                "for each under `columns`"
            )
        if self.format == "tsv":
            return tsv_rows(path, columns, self.header, self.quoted, self.languages)
        return (json_rows if self.format == "jsonl" else parquet_rows)(path, columns)

    def for_key(self) -> dict[str, Any]:
        """The answers `absent` and `never` change no row, so they must retrain no model.

        `false` cannot serve for them, since it is in the keys of the models trained with it.
        """
        return {k: None if v in ("absent", "never") else v for k, v in asdict(self).items()}

    def check(self, path: Path) -> None:
        if self.format == "tsv":
            columns = self.columns or self.languages
            check_tsv(path, columns, self.header, self.quoted, self.languages)

    def has_title(self, path: Path) -> bool:
        """Whether more than a header stands above the pairs."""
        columns = self.columns or self.languages
        return self.format == "tsv" and rows_above(path, columns, self.header, self.languages) > 1
