"""TSV: a pair in each row, with tabs between the columns."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from simtune.recipe import InputError
from simtune_trainables.data.files import raw_lines
from simtune_trainables.data.languages import language_code
from simtune_trainables.data.text import normalise

Columns = Sequence[str | int]
Header = bool | Literal["absent"] | None
Quoted = bool | Literal["never"] | None
Line = tuple[int, str]
_HEADINGS = {
    *("source", "target", "src", "tgt", "trg", "ref", "reference", "translation", "original"),
    *("id", "text", "sentence", "segment", "input", "output", "language", "lang", "原文", "译文"),
}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SENTENCE_END = re.compile(r"[.!?。！？।؟]\W*$")
_ROWS_SEEN = 20


def tsv_rows(
    path: Path, columns: Columns, header: Header, quoted: Quoted, languages: Sequence[str]
) -> Iterator[list[str]]:
    """A blank row is no pair. Quotes are text, as in most corpora, unless `quoted` is true."""
    return (row for _, row in _rows(path, columns, header, quoted is True, languages))


def _rows(
    path: Path, columns: Columns, header: Header, quoted: bool, languages: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    above = rows_above(path, columns, header, languages)
    lines: Iterator[Line] = itertools.islice(_filled_lines(path), max(above - 1, 0), None)
    head = list(itertools.islice(lines, 2))
    if head and above and _is_title(_names(head[0][1])) and not _is_named(columns):
        above, head = 0, head[1:]
    if not head:
        return
    start, names = head[0][0], _cells(path, *head[0], quoted)
    wanted = [_index(f"{path}:{start}", names, column) for column in columns]
    for number, line in itertools.chain(head[bool(above) :], lines):
        cells = _cells(path, number, line, quoted)
        if len(cells) != len(names):
            raise InputError(
                f"{path}:{number}: {len(cells)} columns, where line {start} has {len(names)}; "
                "replace any tab or line break inside a sentence with a space"
            )
        yield number, [cells[index] for index in wanted]


def check_tsv(
    path: Path, columns: Columns, header: Header, quoted: Quoted, languages: Sequence[str]
) -> None:
    """Ask about a key that is unset, where the file suggests that it should be true."""
    head = list(itertools.islice(_filled_lines(path), 1 + _ROWS_SEEN))
    first = next((line for line in head if not _is_title(_names(line[1]))), None)
    if quoted is None and first and all(map(_QUOTED.fullmatch, _cells(path, *first, False))):
        raise _maybe_quoted(path, first[0])
    if head and header is None and not _is_named(columns):
        start, names = head[0][0], _names(head[0][1])
        if _stands_out(head, [_index(f"{path}:{start}", names, c) for c in columns], languages):
            raise InputError(
                f"{path}:{start}: this looks like a header or a title; add header: true, or "
                "header: absent if it is a pair, which keeps any model that was trained on it"
            )
    doubled_at, comma_at, bare_comma = None, None, False
    for number, row in _rows(path, columns, header, False, languages) if quoted is None else ():
        for cell in row:
            if '"' not in cell:
                bare_comma = bare_comma or "," in cell
                continue
            if not _QUOTED.fullmatch(cell):
                return
            comma_at = comma_at or (number if "," in cell else None)
            doubled_at = doubled_at or (number if '""' in cell[1:-1] else None)
    # A spreadsheet encloses every cell that holds a quote, and doubles those within. Some also
    # enclose every cell that holds a comma.
    if suspect := doubled_at or (None if bare_comma else comma_at):
        raise _maybe_quoted(path, suspect)


def _filled_lines(path: Path) -> Iterator[Line]:
    return (line for line in enumerate(raw_lines(path), 1) if line[1].strip())


def _names(line: str) -> list[str]:
    return [normalise(cell).strip('"').lower() for cell in line.split("\t")]


def _is_named(columns: Columns) -> bool:
    return any(isinstance(column, str) for column in columns)


def _is_title(names: list[str]) -> bool:
    """A spreadsheet fills a title's row up with empty cells."""
    return not any(names[1:])


def _is_heading(name: str, languages: Sequence[str]) -> bool:
    """Such as `de`, `German sentence` or `source_text`."""
    words = re.split(r"[\s_./()-]+", name.rstrip(":)"))
    labels = {*_HEADINGS, *map(str.lower, languages)}
    known = (word.rstrip("0123456789") in labels or language_code(word) for word in words)
    return name in labels or (len(words) <= 3 and all(known))


def rows_above(path: Path, columns: Columns, header: Header, languages: Sequence[str]) -> int:
    """How many of the first rows are titles or the header."""
    if not (header is True or _is_named(columns)):
        return 0
    rows = [_names(line) for _, line in itertools.islice(_filled_lines(path), _ROWS_SEEN)]
    if _is_named(columns):
        wanted = {normalise(str(column)).lower() for column in columns}
        return next((number for number, row in enumerate(rows, 1) if wanted <= {*row}), 1)
    titles = sum(1 for _ in itertools.takewhile(_is_title, rows))
    if titles in (0, len(rows)):
        return 1
    cells = [name for index, name in enumerate(rows[titles], 1) if index in columns]
    return titles + all(_is_heading(name, languages) for name in cells)


def _stands_out(head: Sequence[Line], wanted: Sequence[int], languages: Sequence[str]) -> bool:
    """Whether the first row is unlike a pair, by its own words or beside the rows below it."""
    first, *others = (
        [names[index] for index in wanted if index < len(names)]
        for names in (_names(line) for _, line in head)
    )
    if _is_title(_names(head[0][1])) or all(_is_heading(name, languages) for name in first):
        return True
    sentences = sum(any(map(_SENTENCE_END.search, row)) for row in others)
    labels = not any(_SENTENCE_END.search(name) or name.count(" ") > 1 for name in first)
    return labels and len(others) >= 3 and sentences >= 0.9 * len(others)


def _cells(path: Path, number: int, line: str, quoted: bool) -> list[str]:
    cells = list(map(normalise, line.split("\t")))
    for index, cell in enumerate(cells if quoted else ()):
        if _QUOTED.fullmatch(cell):
            cells[index] = cell[1:-1].replace('""', '"').strip()
        elif cell.startswith('"'):
            raise InputError(
                f"{path}:{number}: a quoted cell is not closed; remove any tab or line break from "
                "it, or set quoted: never if quotes are part of the text"
            )
    return cells


def _maybe_quoted(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}:{number}: these quotes look like a spreadsheet's; add quoted: true to remove "
        "them, or quoted: never if they are text, which keeps any model that was trained on it"
    )


def _index(place: str, names: list[str], column: str | int) -> int:
    if len(names) == 1:
        raise InputError(
            f"{place}: no tab; put tabs between the columns, or add header: true to skip a title"
        )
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
