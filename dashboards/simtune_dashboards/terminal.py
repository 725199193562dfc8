"""Tables on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from simtune.stored import SweepRecord
from simtune_dashboards.tables import Table, results_table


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
    console.print()
    for note in table.notes:
        console.print(_text(note))


def print_summary(record: SweepRecord) -> None:
    print_table(results_table(record))
