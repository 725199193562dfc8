"""`simtune results`"""

import enum
import sys
from typing import Annotated

import typer

from simtune.cli.options import (
    AddressOption,
    HomeOption,
    JsonOption,
    LatestOption,
    print_json,
    reach,
)
from simtune_dashboards.cli.reading import shown_sweep


class Format(enum.StrEnum):
    table = "table"
    csv = "csv"
    latex = "latex"
    markdown = "markdown"
    json = "json"


def results(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The sweep's name.")],
    home: HomeOption = None,
    address: AddressOption = None,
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
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="List every comparison, with its interval.")
    ] = False,
    groups: Annotated[
        bool, typer.Option("--groups", help="By sentence length and your groups, with intervals.")
    ] = False,
    latest: LatestOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a sweep's results, also while it runs."""
    from simtune.comparing.comparability import Comparability
    from simtune.comparing.comparison import compare
    from simtune.comparing.curves import all_curves, chosen_split
    from simtune.recipe import InputError
    from simtune.stored import result_rows, trial_rows
    from simtune_dashboards import formats, tables, terminal
    from simtune_dashboards.groups import asked_for
    from simtune_dashboards.published import published_tables
    from simtune_dashboards.verdicts import comparison_rows, comparisons_table

    home = reach(address, home, "scores", [name])
    record, output = shown_sweep(name, home, latest), Format.json if as_json else output
    if trials and verdicts:
        raise InputError("--verdicts are about the final models; leave --trials out")
    if trials and groups:
        raise InputError("--groups are about the final models; leave --trials out")
    if trials:
        rows, shown = trial_rows(record), [tables.trials_table(record)]
    else:
        split = chosen_split(record, split)
        if groups:  # with --verdicts, the differences from the baselines
            rows, shown = asked_for(record, home, split, seeds, differences=verdicts)
        elif verdicts:
            found = compare(all_curves([record], split), Comparability(home), by_setting=True)
            rows = comparison_rows(found)
            shown = [comparisons_table(found, f"{record.name}: comparisons")]
        elif output == Format.table:
            terminal.print_summary(record, home, split, seeds)
            return
        else:
            rows = [row for row in result_rows(record) if split in (None, row["split"])]
            shown = [tables.results_table(record, split, seeds)]
            shown += tables.analysis_tables(record, split, seeds)
            shown += published_tables(record)
    shown = [table.noting(tables.override_notes([record])) for table in shown]
    if output == Format.table:
        for table in shown:
            terminal.print_table(table)
        if trials:
            return
    elif output == Format.json:
        print_json(rows)
    elif output == Format.csv:
        print(formats.to_csv(rows), end="")
    else:
        write = formats.to_latex if output == Format.latex else formats.to_markdown
        print("\n".join(map(write, shown)), end="")
    for line in tables.incomplete(record):
        print(line, file=sys.stderr)
