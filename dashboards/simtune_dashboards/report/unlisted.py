"""Which files are a report's, in a folder from `--paper` that does not list them."""

import re
from collections.abc import Iterator
from pathlib import Path

from simtune._shared import marked
from simtune_dashboards.formats import table_to_csv
from simtune_dashboards.report import index
from simtune_dashboards.tables import Table

_NUMBERS = marked(r"\Aline,x,y,margin\n")
_INDEX = marked(rf"\A{index.HEADING}\n")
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
            shown = re.fullmatch(r"\*\*.*\*\*\n\n((?:\|.*\n){2,})(?:\n.+\n)*", _read(markdown))
            cells = shown and _letters(shown[1])
            if shown and _letters(_read(plain)) in (cells, _letters(_as_csv(shown[1]))):
                yield from (plain, markdown, *[latex] * (_tabulated(_read(latex)) == cells))
    for name, is_ours in (("optuna.log", _STUDIES), (index.FILE, _INDEX)):
        if (path := folder / name).is_file() and is_ours(path):
            yield path


def _as_csv(markdown: str) -> str:
    header, rule, *rows = (line[2:-2].split(" | ") for line in markdown.splitlines())
    whole = [row for row in rows if len(row) == len(header)]
    return table_to_csv(Table("", header, whole, rule.count("---"), [])) if whole == rows else ""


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
