"""Tables and rows as LaTeX and CSV, in which a user's text stays text."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from simtune_dashboards.tables import UNDEFINED, Table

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
        "±": r"$\pm$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
        "δ": r"$\delta$",
        UNDEFINED: "--",
        "\n": " ",
    }
)


def to_latex(table: Table) -> str:
    """A booktabs tabular, with the notes as comments."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [f"% {' '.join(text.split())}" for text in (table.title, *table.notes)]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.header), r"\midrule"]
    return "\n".join([*lines, *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""])


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Unrounded, with a column for each param."""
    flat = [{k: v for k, v in row.items() if k != "params"} | _params(row) for row in rows]
    header = list(dict.fromkeys(key for row in flat for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([header, *([_cell(row.get(key)) for key in header] for row in flat)])
    return text.getvalue()


def _params(row: Mapping[str, Any]) -> dict[str, Any]:
    return {f"params.{key}": value for key, value in row["params"].items()}


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value
