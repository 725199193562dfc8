"""Tables and rows as LaTeX, Markdown and CSV, in which a user's text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from simtune._shared import markdown_text
from simtune.stored import with_param_columns
from simtune_dashboards.tables import UNDEFINED, Table

_PARTS = ("", "SD", "low", "high")
_NUMBERS = re.compile(r"N?(?: ± N)?(?:(?:^| \()N to N\)?)?".replace("N", r"([-+]?[\d.]+)"))
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they are options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
        "δ": r"$\delta$",
        UNDEFINED: "--",
        "\n": " ",
    }
)


def latex_text(text: str) -> str:
    """TeX would merge two spaces, and join two hyphens or quotes into one sign."""
    parts = re.split(r"(?<=([-', ]))(?=\1)", text)[::2]
    return "{}".join(part.translate(_LATEX) for part in parts)


def to_latex(table: Table) -> str:
    """A booktabs tabular, with the notes as comments."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [f"% {' '.join(text.split())}" for text in (table.title, *table.notes)]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.header), r"\midrule"]
    return "\n".join([*lines, *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""])


def to_markdown(table: Table) -> str:
    text = markdown_text

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
    grid = [line(map(text, table.header)), line(rule), *(line(map(text, r)) for r in table.rows)]
    return (
        "\n\n".join([f"**{text(table.title)}**", "\n".join(grid), *map(text, table.notes)]) + "\n"
    )


def table_to_csv(table: Table, overrides: str = "") -> str:
    """With the digits that are printed, and each number in a cell of its own."""
    columns = []
    for index, title in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        parts = [_numbers(c) if index >= table.text_columns else {"": as_text(c)} for c in cells]
        for name in [name for name in _PARTS if any(name in each for each in parts)] or [""]:
            columns.append([as_text(f"{title} {name}".strip()), *(p.get(name) for p in parts)])
    if overrides:
        columns.append(["overrides", *[as_text(overrides)] * len(table.rows)])
    return _csv(zip(*columns, strict=True))


def _numbers(cell: str) -> dict[str, str]:
    """By part. An undefined value has none."""
    if found := _NUMBERS.fullmatch(cell):
        return {name: text for name, text in zip(_PARTS, found.groups(), strict=True) if text}
    return {} if cell == UNDEFINED else {"": as_text(cell)}


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Unrounded, with a column for each param."""
    flat = [{k: v for k, v in with_param_columns(row).items() if k != "params"} for row in rows]
    header = list(dict.fromkeys(key for row in flat for key in row))
    return _csv([header, *([_cell(row.get(key)) for key in header] for row in flat)])


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return as_text(value) if isinstance(value, str) else value


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula.

    One that has the apostrophe already gets another, so that the two stay apart.
    """
    return f"'{cell}" if re.match(r"'*\s*[-=+@]", cell) else cell
