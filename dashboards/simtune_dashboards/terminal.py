"""Tables on a terminal."""

import unicodedata
from collections.abc import Sequence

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
    record: SweepRecord,
    home: Home = None,
    split: str | None = None,
    by_seed: bool = False,
    aside: Sequence[str] = (),
) -> None:
    """The tables, any lines `aside`, and last what it all amounts to."""
    from simtune.comparing.comparability import Comparability
    from simtune.comparing.comparison import compare
    from simtune.comparing.curves import all_curves
    from simtune_dashboards import verdicts
    from simtune_dashboards.pareto import pareto_tables

    for table in (results_table(record, split, by_seed), *analysis_tables(record, split, by_seed)):
        print_table(table.noting(override_notes([record])))
    curves, comparability = all_curves([record], split), Comparability(home)
    if comparisons := compare(curves, comparability, by_setting=False):
        fronts = pareto_tables([curve for curve in curves if curve.seeds], comparability)
        lines = [f"{front.title}: {'; '.join(row[0] for row in front.rows)}." for front in fronts]
        lines += verdicts.leads(comparisons)
        lines += [verdicts.method(comparisons)] * any(each.estimate for each in comparisons)
        print("", *map(_plain, lines), sep="\n")
    if aside:
        print("", *aside, sep="\n")
    if said := verdicts.in_words(comparisons):
        _print_title("Verdicts")
        for verdict, step in said:
            print(*map(_plain, [verdict, f"  {step}"] if step else [verdict]), sep="\n")
