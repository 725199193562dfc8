"""Tables on a terminal."""

import unicodedata

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from simtune.stored import Home, SweepRecord
from simtune_dashboards.tables import Table, analysis_tables, override_notes, results_table

_CONTROLS = ("Cc", "Cs", "Zl", "Zp")


def _plain(text: str) -> str:
    """A terminal's control codes take no effect."""
    return "".join(" " if unicodedata.category(c) in _CONTROLS else c for c in text)


def _print_title(title: str) -> None:
    Console().print("", Text(_plain(title), style="bold"), "", sep="\n", soft_wrap=True)


def print_table(table: Table) -> None:
    """At its full width: squeezed into the window's, numbers would lose digits."""
    lines = [list(map(_plain, line)) for line in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(index: int, cell: str) -> str:
        room = " " * (widths[index] - cell_len(cell))
        return cell + room if index < table.text_columns else room + cell

    header, *rows = ("  ".join(padded(*each) for each in enumerate(line)) for line in lines)
    _print_title(table.title)
    print("\n".join([header, "─" * cell_len(header), *rows]) if rows else "No rows.")
    if table.notes:
        print("", *map(_plain, table.notes), sep="\n")


def print_summary(
    record: SweepRecord, home: Home = None, split: str | None = None, by_seed: bool = False
) -> None:
    """The tables, and then what they amount to."""
    from simtune.comparing.comparability import Comparability
    from simtune.comparing.comparison import compare
    from simtune.comparing.curves import curves_of
    from simtune_dashboards import verdicts

    for table in (results_table(record, split, by_seed), *analysis_tables(record, split, by_seed)):
        print_table(table.noting(override_notes([record])))
    curves, comparability = curves_of([record], split), Comparability(home)
    if comparisons := compare(curves, comparability, by_setting=False):
        lines = []
        for verdict, more in verdicts.in_words(comparisons):
            lines += [verdict, f"  {more}"] if more else [verdict]
        for front in verdicts.pareto_tables(curves, comparability):
            lines.append(f"{front.title}: {'; '.join(row[0] for row in front.rows)}.")
        _print_title("Verdicts")
        print(*map(_plain, [*lines, verdicts.method(comparisons)]), sep="\n")
