"""Files that hold a pair in each record: JSON Lines, a JSON array and Parquet."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune._shared import suggest
from simtune.recipe import InputError
from simtune_trainables.data.files import MOST_LINE_BYTES, raw_lines, unpacked, whole_text
from simtune_trainables.data.tabular import Columns
from simtune_trainables.data.text import normalise

MOST_REFERENCES = 100
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def json_rows(path: Path, columns: Columns) -> Iterator[list[str]]:
    with unpacked(path) as file:
        is_array = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if is_array:
        items = enumerate(_parsed(whole_text(path), path, 1), 1)
        return _fields(((f"{path}, item {number}", item) for number, item in items), columns)
    lines = ((number, line) for number, line in enumerate(raw_lines(path), 1) if line.strip())
    return _fields(((f"{path}:{n}", _parsed(line, path, n)) for n, line in lines), columns)


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip(), strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}:{first_line + getattr(error, 'lineno', 1) - 1}: not JSON "
            f"({getattr(error, 'msg', 'too deep or long')}); give one whole object on each line, "
            "or one array of objects"
        ) from None


def parquet_rows(path: Path, columns: Columns) -> Iterator[list[str]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with unpacked(path) as content, pq.ParquetFile(content) as file:
            records = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            places = (f"{path}, row {number}" for number in itertools.count(1))
            yield from _fields(zip(places, records, strict=False), columns)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error}); check the file") from None


def _fields(records: Iterable[tuple[str, Any]], columns: Columns) -> Iterator[list[str]]:
    for place, record in records:
        if not isinstance(record, Mapping):
            raise InputError(f'{place}: not an object; give one such as {{"de": ..., "en": ...}}')
        source, *targets = (_field(place, record, str(column)) for column in columns)
        row = [_text(place, *source)]
        for name, value in targets:
            references = (value or [None]) if isinstance(value, list) else [value]
            if len(references) > MOST_REFERENCES:
                raise InputError(
                    f"{place}: {name} lists over {MOST_REFERENCES} references; give whole "
                    "sentences, and no more than that"
                )
            row += [_text(place, name, reference) for reference in references]
        yield row


def _field(place: str, record: Mapping[str, Any], column: str) -> tuple[str, Any]:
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
    return name, fields[name]


def _text(place: str, name: str, value: Any) -> str:
    text = "" if value is None else value
    if not isinstance(text, str) or _UNWRITABLE.search(text):
        raise InputError(
            f"{place}: {name} is not valid text; mend it, or name another in `columns`"
        )
    if len(text) > MOST_LINE_BYTES:
        raise InputError(f"{place}: {name} is over 1 MiB long; give one sentence in each row")
    return normalise(text)
