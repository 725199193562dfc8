"""Tables on a terminal."""

import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from simtune.stored import Home, SweepRecord
from simtune_dashboards import tables
from simtune_dashboards.glossary import in_brief
from simtune_dashboards.tables import Table

_CONTROLS = ("Cc", "Cs", "Zl", "Zp")
_GAP, _INDENT = "  ", "    "
_WITHOUT_A_TERMINAL = (100, 24)


def _plain(text: str) -> str:
    """A terminal's control codes take no effect."""
    return "".join(" " if unicodedata.category(c) in _CONTROLS else c for c in text)


def _width() -> int:
    return shutil.get_terminal_size(_WITHOUT_A_TERMINAL).columns


def _wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        text, _width(), initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def _print_lines(lines: Sequence[str], indent: str = "") -> None:
    """A terminal would break them inside a word. In a pipe each stays one line, for grep."""
    for line in map(_plain, lines):
        print(_wrapped(line, indent, indent) if sys.stdout.isatty() else indent + line)


def _print_title(title: str) -> None:
    Console().print("", Text(_plain(title), style="bold"), "", sep="\n", soft_wrap=True)


def _blocks(table: Table, columns: Sequence[int], widths: Sequence[int]) -> list[list[int]]:
    """Numbers that do not fit go on in another block, which names its rows again."""

    def fits(block: Sequence[int]) -> bool:
        return sum(widths[n] + len(_GAP) for n in block) - len(_GAP) <= _width()

    keys = [n for n in columns if n < table.text_columns + table.counts]
    blocks = [list(keys)]
    for column in columns[len(keys) :]:
        if not fits([*blocks[-1], column]) and fits([*keys, column]):
            blocks.append(list(keys))
        blocks[-1].append(column)
    return blocks


def _grid(table: Table) -> Iterator[str]:
    """No number loses a digit, however narrow the window is."""
    header, *rows = lines = [list(map(_plain, line)) for line in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def joined(line: Sequence[str], block: Sequence[int]) -> str:
        rooms = ((n, " " * (widths[n] - cell_len(line[n]))) for n in block)
        return _GAP.join(line[n] + r if n < table.text_columns else r + line[n] for n, r in rooms)

    columns = range(len(header))
    loose = table.loose if cell_len(joined(header, columns)) > _width() else ()
    for count, block in enumerate(_blocks(table, [n for n in columns if n not in loose], widths)):
        yield from [""] * (count > 0)
        yield (top := joined(header, block))
        yield "─" * cell_len(top)
        for row in rows:
            yield joined(row, block)
            if below := [f"{header[n]}: {row[n]}" for n in loose if row[n] and count == 0]:
                yield _wrapped(_GAP.join(below), _INDENT, _INDENT)


def print_table(table: Table) -> None:
    _print_title(table.title)
    print("\n".join(_grid(table)) if table.rows else "No rows.")
    if table.notes:
        print()
        _print_lines(table.notes)


def print_summary(
    record: SweepRecord,
    home: Home = None,
    split: str | None = None,
    by_seed: bool = False,
    aside: Sequence[str] = (),
) -> None:
    """The verdicts, the tables behind them, and any lines `aside`.

    The fine print is there only for those who ask for a split or for each seed.
    """
    from simtune.comparing.comparability import Comparability
    from simtune.comparing.comparison import compare
    from simtune.comparing.curves import all_curves
    from simtune.comparing.groups import breakdowns
    from simtune_dashboards import verdicts
    from simtune_dashboards.groups import GroupTables
    from simtune_dashboards.pareto import pareto_tables
    from simtune_dashboards.published import published_tables

    curves, comparability = all_curves([record], split), Comparability(home)
    comparisons, brief = compare(curves, comparability, by_setting=False), not (split or by_seed)
    alerts = [*tables.override_notes([record]), *tables.caveats(record)]
    if said := verdicts.in_words(comparisons):
        _print_title(f"{record.name}: verdicts")
        for verdict, step in said:
            _print_lines([verdict])
            _print_lines([step] if step else [], _GAP)
        _print_lines([*verdicts.leads(comparisons), *alerts])
    main = tables.results_table(record, split, by_seed)
    terms = filter(None, [in_brief(tables.columns_of(record).values())])
    hidden = {*alerts, *(main.fine_print if brief else ())}
    notes = [*terms, *(note for note in main.notes if note not in hidden)]
    print_table(replace(main, notes=notes if said else [*alerts, *notes]))
    sentences = None if brief else comparability.sentences
    for table in tables.analysis_tables(record, split, by_seed, sentences):
        print_table(table)
    for breakdown in (grouped := breakdowns(curves, comparability)):
        print_table(GroupTables(breakdown, grouped).overview(intervals=not brief))
    for table in published_tables(record):
        print_table(table)
    if comparisons and not brief:
        fronts = pareto_tables([curve for curve in curves if curve.seeds], comparability)
        lines = [f"{front.title}: {'; '.join(row[0] for row in front.rows)}." for front in fronts]
        lines += [verdicts.method(comparisons)] * any(each.estimate for each in comparisons)
        _print_lines(["", *lines])
    if aside:
        print("", *aside, sep="\n")
