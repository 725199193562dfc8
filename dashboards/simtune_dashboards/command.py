"""`simtune results`"""

import enum
import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, print_json


class Format(enum.StrEnum):
    table = "table"
    csv = "csv"
    latex = "latex"
    json = "json"


def results(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The sweep's name.")],
    home: HomeOption = None,
    output: Annotated[
        Format, typer.Option("--format", help="CSV and JSON hold every row, unrounded.")
    ] = Format.table,
    split: Annotated[
        str | None, typer.Option(help="Only this split: valid, test, or a test set's name.")
    ] = None,
    seeds: Annotated[
        bool, typer.Option("--seeds", help="A line for each seed, with its model's id.")
    ] = False,
    trials: Annotated[bool, typer.Option("--trials", help="List the search trials.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a sweep's results, also while it runs."""
    from simtune.recipe import InputError, suggest
    from simtune.stored import read_sweep, result_rows, trial_rows
    from simtune_dashboards import formats, tables, terminal

    record = read_sweep(name, home)
    rows = trial_rows(record) if trials else result_rows(record)
    if split and not trials:
        splits = dict.fromkeys(row["split"] for row in rows)
        if splits and split not in splits:
            raise InputError(f"--split {split}: no such split; {suggest(split, splits)}")
        rows = [row for row in rows if row["split"] == split]
    table = tables.trials_table(record) if trials else tables.results_table(record, split, seeds)
    output = Format.json if as_json else output
    if output == Format.table:
        terminal.print_table(table)
        return
    if output == Format.json:
        print_json(rows)
    else:
        print(formats.to_csv(rows) if output == Format.csv else formats.to_latex(table), end="")
    for line in tables.incomplete(record):
        print(line, file=sys.stderr)
