"""Files that hold a pair in each row: TSV, JSON Lines and Parquet."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from simtune._shared import suggest
from simtune.recipe import InputError
from simtune_trainables.data.files import MOST_LINE_BYTES, raw_lines
from simtune_trainables.data.text import normalise

Columns = Sequence[str | int]
_HEADINGS = {"source", "target", "src", "tgt", "trg", "ref", "reference", "translation", "id"}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def tsv_rows(
    path: Path, columns: Columns, header: bool | None, quoted: bool | None, languages: Sequence[str]
) -> Iterator[list[str]]:
    """A blank row is no pair. Quotes are text, as in most corpora, unless `quoted`."""
    lines = (line for line in enumerate(raw_lines(path), 1) if line[1].strip())
    first = next(lines, None)
    if first is None:
        return
    start, names = first[0], _cells(path, *first, quoted)
    if quoted is None and all(_QUOTED.fullmatch(name) for name in names):
        raise _maybe_quoted(path, start)
    named = any(isinstance(column, str) for column in columns)
    wanted = [_index(f"{path}:{start}", names, column) for column in columns]
    if not (named or header):
        if header is None and {names[i].lower() for i in wanted} <= {*_HEADINGS, *languages}:
            raise InputError(
                f"{path}:{start}: this looks like a header; add header: true, or else header: false"
            )
        lines = itertools.chain([first], lines)  # type: ignore[assignment]
    doubled_at, bare = None, False
    for number, line in lines:
        cells = _cells(path, number, line, quoted)
        if len(cells) != len(names):
            raise InputError(
                f"{path}:{number}: {len(cells)} columns, where line {start} has {len(names)}; "
                "replace any tab or line break inside a sentence with a space"
            )
        row = [cells[index] for index in wanted]
        for cell in (cell for cell in row if '"' in cell) if quoted is None else ():
            bare = bare or not _QUOTED.fullmatch(cell)
            doubled_at = doubled_at or (number if '""' in cell[1:-1] else None)
        yield row
    # A spreadsheet encloses every cell that holds a quote, and doubles those within.
    if doubled_at and not bare:
        raise _maybe_quoted(path, doubled_at)


def _cells(path: Path, number: int, line: str, quoted: bool | None) -> list[str]:
    cells = list(map(normalise, line.split("\t")))
    for index, cell in enumerate(cells if quoted else ()):
        if _QUOTED.fullmatch(cell):
            cells[index] = cell[1:-1].replace('""', '"').strip()
        elif cell.startswith('"'):
            raise InputError(
                f"{path}:{number}: a quoted cell is not closed; remove any tab or line break from "
                "it, or set quoted: false if quotes are part of the text"
            )
    return cells


def _maybe_quoted(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}:{number}: these quotes look like a spreadsheet's; add quoted: true to remove "
        "them, or quoted: false if they are part of the text"
    )


def _index(place: str, names: list[str], column: str | int) -> int:
    if len(names) == 1:
        raise InputError(f"{place}: no tab; put tabs between the columns, and no title above them")
    if isinstance(column, int):
        if column > len(names):
            raise InputError(f"{place}: no column {column}; count from 1 to {len(names)}")
        return column - 1
    found = [i for i, name in enumerate(names) if name.lower() == normalise(column).lower()]
    if len(found) != 1:
        shown = ", ".join(name[:20] for name in names[:10])
        raise InputError(
            f"{place}: {'more than one' if found else 'no'} column is named {column}, among "
            f"{shown}; give columns: [SOURCE, TARGET], as names of the header or as numbers from 1"
        )
    return found[0]


def jsonl_rows(path: Path, columns: Columns) -> Iterator[list[str]]:
    def records() -> Iterator[tuple[str, Any]]:
        for number, line in enumerate(raw_lines(path), 1):
            try:
                if line.strip():
                    yield f"{path}:{number}", json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}:{number}: not JSON ({getattr(error, 'msg', 'too deep or long')}); "
                    "give one whole object on each line"
                ) from None

    return _fields(records(), columns)


def parquet_rows(path: Path, columns: Columns) -> Iterator[list[str]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            records = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            places = (f"{path}, row {number}" for number in itertools.count(1))
            yield from _fields(zip(places, records, strict=False), columns)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error}); check the file") from None


def _fields(records: Iterable[tuple[str, Any]], columns: Columns) -> Iterator[list[str]]:
    for place, record in records:
        if not isinstance(record, Mapping):
            raise InputError(f'{place}: not an object; give one such as {{"de": ..., "en": ...}}')
        yield [_field(place, record, str(column)) for column in columns]


def _field(place: str, record: Mapping[str, Any], column: str) -> str:
    """A dotted name reaches into an object. Hugging Face keeps languages under `translation`."""
    inner = {
        f"{name}.{key}": item
        for name, value in record.items()
        if isinstance(value, Mapping)
        for key, item in value.items()
    }
    fields = {**inner, **record}
    name = next((name for name in (f"translation.{column}", column) if name in fields), None)
    if name is None:
        raise InputError(f"{place}: no field {column}; under `columns`, {suggest(column, fields)}")
    text = "" if fields[name] is None else fields[name]
    if not isinstance(text, str) or _UNWRITABLE.search(text):
        raise InputError(
            f"{place}: {name} is not valid text; mend it, or name another in `columns`"
        )
    if len(text) > MOST_LINE_BYTES:
        raise InputError(f"{place}: {name} is over 1 MiB long; give one sentence in each row")
    return normalise(text)
