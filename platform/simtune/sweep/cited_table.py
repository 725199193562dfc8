"""A small table of published numbers, as people type it or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from simtune.errors import InputError, suggest
from simtune.metric import Metric
from simtune.names import check_name, normal_name
from simtune.store.records import CitedRow

MOST_BYTES, MOST_ROWS = 64 * 1024, 200
_LABELS = ("system", "setting")
_SEPARATORS = ",;\t"
_ABSENT = ("", "-", "--", "–", "—", "n/a", "na")
_NUMBER = re.compile(r"[-+]?([0-9]{1,12}([.,][0-9]{0,20})?|\.[0-9]{1,20})([eE][-+]?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_Line = tuple[int, list[str]]


def read_table_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path}: a table of published numbers may have {MOST_BYTES // 1024} KiB at most; "
                "check that this is the right file"
            )
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the file") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save the table as CSV in UTF-8")
    return text


def cited_rows(text: str, path: Path, metrics: Mapping[str, Metric]) -> list[CitedRow]:
    """`path` is for messages."""
    titles, ((start, header), *lines) = _lines(text, path, metrics)
    columns = _columns(header, f"{path}:{start}", metrics)
    for number, cells in titles:
        if any(columns.get(n) in metrics and _NUMBER.fullmatch(c) for n, c in enumerate(cells)):
            raise InputError(f"{path}:{number}: numbers above the header; move the header up")
    if not 0 < len(lines) <= MOST_ROWS:
        raise InputError(
            f"{path}: {len(lines)} rows are below the header; give from 1 to {MOST_ROWS}"
        )
    rows: list[CitedRow] = []
    seen: dict[tuple[object, ...], int] = {}
    for number, cells in lines:
        place = f"{path}:{number}"
        if len(cells) < max(columns) + 1 or any(c for n, c in enumerate(cells) if n not in columns):
            raise InputError(
                f"{place}: its cells do not line up with the header on line {start}; give each "
                "column one cell, write - for a missing number, and put a name with a comma in "
                "quotes"
            )
        own = {name: (header[n], cells[n]) for n, name in columns.items()}
        row = _row(own, place, metrics)
        waits = [Decimal(value) for name, value in row.numbers.items() if metrics[name].latency]
        if (first := seen.setdefault((row.system, row.setting, *waits), number)) != number:
            raise InputError(
                f"{place}: nothing tells this row from line {first}; give each its own system, "
                "setting or latency"
            )
        rows.append(row)
    return rows


def _lines(text: str, path: Path, metrics: Mapping[str, Metric]) -> tuple[list[_Line], list[_Line]]:
    """Those above the header, and those from it on. The header also shows the separator."""

    def known(line: _Line) -> int:
        return sum(_column(cell, metrics) is not None for cell in line[1])

    tables = []
    for separator in _SEPARATORS:
        lines = list(_split(text, separator))
        start = max(range(len(lines)), key=lambda index: known(lines[index]), default=0)
        tables += [(lines[:start], lines[start:])] if lines and known(lines[start]) else []
    if not tables:
        raise InputError(
            f"{path}: no header names a metric; begin with a line such as "
            f"system,{next(iter(metrics))}, with commas, semicolons or tabs between the columns"
        )
    return max(tables, key=lambda table: (known(header := table[1][0]), len(header[1])))


def _split(text: str, separator: str) -> Iterator[_Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        # A line break stays, since it shows a quote that was never closed.
        if any(cells := [re.sub(r"[^\S\n]+", " ", normal_name(cell)).strip() for cell in row]):
            yield reader.line_num, cells


def _column(heading: str, metrics: Mapping[str, Metric]) -> str | None:
    """A metric goes by its name or by its label. Case counts where the two differ in their unit."""
    labels = {metric.label: name for name, metric in metrics.items()}
    plain = {n: m for n, m in metrics.items() if m.scale == 1}
    loose = {word.casefold(): name for name, m in plain.items() for word in (m.label, name)}
    loose |= {name: name for name in _LABELS}
    return heading if heading in metrics else labels.get(heading) or loose.get(heading.casefold())


def _columns(header: Sequence[str], place: str, metrics: Mapping[str, Metric]) -> dict[int, str]:
    columns: dict[int, str] = {}
    for index, heading in enumerate(header):
        if not heading:
            continue
        if (name := _column(heading, metrics)) is None:
            if scaled := metrics.get(heading.casefold()):
                raise InputError(
                    f"{place}: the unit of {heading} is not clear; write {heading.casefold()} for "
                    f"plain values, or {scaled.label} for values multiplied by {scaled.scale:g}"
                )
            raise InputError(
                f"{place}: the column {heading[:40]!r} is no metric. Name it system or setting, or "
                f"remove it. For a metric, {suggest(heading, metrics)}"
            )
        if name in columns.values():
            raise InputError(f"{place}: two columns give {name}; keep one")
        columns[index] = name
    if set(columns.values()) <= set(_LABELS):
        raise InputError(f"{place}: no column is a metric; add one, such as {next(iter(metrics))}")
    return columns


def _row(
    cells: Mapping[str, tuple[str, str]], place: str, metrics: Mapping[str, Metric]
) -> CitedRow:
    """`cells` gives each with its heading."""
    labels, numbers = dict.fromkeys(_LABELS, ""), {}
    for name, (heading, cell) in cells.items():
        if name == "system" and not cell:
            raise InputError(f"{place}: no system; repeat its name in each of its rows")
        if cell.casefold() in _ABSENT and name != "system":
            continue
        try:
            if name in _LABELS:
                labels[name] = check_name(cell)
            else:
                numbers[name] = _number(cell, metrics[name], heading)
        except ValueError as error:
            raise InputError(f"{place}: {heading} = {cell[:40]!r}: {error}") from None
    if not numbers:
        raise InputError(f"{place}: this row has no number; give it one, or remove it")
    return CitedRow(**labels, numbers=numbers)


def _number(cell: str, metric: Metric, heading: str) -> str:
    """In the unit of the metric's label. Under its name, a column has that of the JSON."""
    text = cell.replace("−", "-")
    if _THOUSANDS.fullmatch(text):
        raise ValueError("this comma may mark thousands or decimals; write a point, or no comma")
    if not _NUMBER.fullmatch(text):
        raise ValueError("not a number; write one such as 25.6, with no unit or ±, or - for none")
    value, scale = Decimal(text.replace(",", ".")), Decimal(str(metric.scale))
    if scale != 1 and heading != metric.label:
        value = (value * scale).normalize()
    low, high = (None if end is None else Decimal(str(end)) * scale for end in metric.bounds)
    if low is not None and value < low:
        raise ValueError(f"{metric.label} is never below {low.normalize():f}; check the number")
    if high is not None and value > high:
        raise ValueError(f"{metric.label} is never above {high.normalize():f}; check the number")
    return f"{value:f}"
