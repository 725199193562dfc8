"""Which files are a report's, in a folder from `--paper` that does not list them."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from simtune._shared import marked

_NUMBERS = marked(r"\Aline,x,y,margin\n")
_STUDIES = marked(r'\A\{"op_code": ?0,.*"study_name": ?"[^"]*: ')


def paper_files(folder: Path) -> Iterator[Path]:
    """A report writes each figure and table as three files that agree."""
    for numbers in folder.glob("figures/*.csv"):
        if _NUMBERS(numbers):
            drawn = (numbers.with_suffix(suffix) for suffix in (".pdf", ".svg"))
            yield from (path for path in drawn if path.is_file() and _by_matplotlib(path))
            yield numbers
    for plain in folder.glob("tables/*.csv"):
        latex, markdown = plain.with_suffix(".tex"), plain.with_suffix(".md")
        if latex.is_file() and markdown.is_file():
            cells = _letters(
                " ".join(c for row in csv.reader(io.StringIO(_read(plain))) for c in row)
            )
            shown = re.fullmatch(r"\*\*.*\*\*\n\n((?:\|.*\n)+)(?:\n.+\n)*", _read(markdown))
            if shown and _letters(shown[1]) == cells:
                yield from (plain, markdown, *[latex] * (_tabulated(_read(latex)) == cells))
    if (studies := folder / "optuna.log").is_file() and _STUDIES(studies):
        yield studies


def _by_matplotlib(path: Path) -> bool:
    content = path.read_bytes()
    return b"Matplotlib v" in content and not re.search(
        rb"/CreationDate|<dc:date>|inkscape", content
    )


def _tabulated(latex: str) -> str | None:
    """The letters in a table's cells, unless something was added to the file."""
    frame = r"(?:%.*\n)+\\begin\{tabular\}.*\n\\toprule\n((?:.*\n)*)\\bottomrule\n.*\n"
    signs = r"\\(?:midrule|pm|times|lambda|delta|text(?:backslash|ascii\w+|less|greater|bar))"
    found = re.fullmatch(frame, latex)
    return found and _letters(re.sub(signs, "", found[1]))


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text)


def _read(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")
