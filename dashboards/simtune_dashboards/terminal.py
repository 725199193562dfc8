"""Tables on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from simtune.stored import Home, SweepRecord
from simtune_dashboards.tables import Table, analysis_tables, results_table


def _text(text: str) -> Text:
    """Neither Rich's markup nor a terminal's control codes take effect."""
    return Text("".join(c if c.isprintable() else " " for c in text))


def print_table(table: Table) -> None:
    grid = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        grid.add_column(_text(name), justify="left" if index < table.text_columns else "right")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    # Squeezed into the window's width, numbers would lose digits.
    console = Console(width=10_000, highlight=False)
    console.print(Text(f"\n{table.title}\n", style="bold"))
    console.print(grid if table.rows else "No rows.", end="\n")
    if table.notes:
        console.print()
    for note in table.notes:
        console.print(_text(note))


def print_summary(
    record: SweepRecord, home: Home = None, split: str | None = None, by_seed: bool = False
) -> None:
    """The tables, and then what they amount to."""
    from simtune_dashboards import verdicts
    from simtune_dashboards.comparison import compare
    from simtune_dashboards.curves import curves_of
    from simtune_dashboards.sentences import Sentences

    for table in (results_table(record, split, by_seed), *analysis_tables(record, split, by_seed)):
        print_table(table)
    comparisons = compare(curves := curves_of([record], split), Sentences(home), by_setting=False)
    if lines := verdicts.in_words(comparisons):
        console = Console(width=10_000, highlight=False)
        tuned = (
            ", on the very data that a search chose by"
            if split == "valid" and record.trials
            else ""
        )
        console.print(Text(f"\nVerdicts{tuned}\n", style="bold"))
        for verdict, more in lines:
            for line in [verdict, f"  {more}"] if more else [verdict]:
                console.print(_text(line))
        if front := verdicts.pareto_table(curves):
            console.print(_text(f"{front.title}: {'; '.join(row[0] for row in front.rows)}."))
        console.print(_text(verdicts.method(comparisons)))
