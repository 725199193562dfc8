"""`simtune results`"""

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from simtune.stored import SweepRecord
    from simtune_dashboards.tables import Table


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
    sentences: Annotated[
        bool, typer.Option("--sentences", help="A row for each sentence, as CSV or JSON.")
    ] = False,
    outputs: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write each system's outputs there as a plain file."),
    ] = None,
    latest: LatestOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a sweep's results, also while it runs."""
    from simtune.comparing.by_sentence import sentence_rows
    from simtune.comparing.curves import chosen_split
    from simtune.comparing.sentences import Sentences
    from simtune.recipe import InputError
    from simtune.stored import result_rows, trial_rows
    from simtune_dashboards import tables, terminal
    from simtune_dashboards.groups import asked_for
    from simtune_dashboards.published import published_tables
    from simtune_dashboards.verdicts import all_comparisons, comparison_rows, comparisons_table

    views = {"trials": trials, "groups": groups, "sentences": sentences, "outputs": outputs}
    views["verdicts"] = verdicts and not groups  # together, they give each group's differences
    if len(asked := [f"--{view}" for view, given in views.items() if given]) > 1:
        raise InputError(f"{' and '.join(asked)} show different things; leave all but one out")
    output = Format.json if as_json else output
    if (sentences or outputs) and output in (Format.latex, Format.markdown):
        raise InputError(f"{asked[0]} has no {output} form; leave --format out")
    home = reach(address, home, "scores", [name])
    record = shown_sweep(name, home, latest)
    split = None if trials else chosen_split(record, split)
    if trials:
        _print(record, output, trial_rows(record), [tables.trials_table(record)])
        if output == Format.table:
            return
    elif groups:
        _print(record, output, *asked_for(record, home, split, seeds, differences=verdicts))
    elif verdicts:
        found = all_comparisons(record, home, split)
        table = comparisons_table(found, f"{record.name}: comparisons")
        _print(record, output, comparison_rows(found), [table])
    elif sentences:
        if not (rows := list(sentence_rows(record, Sentences(home), split))):
            raise InputError(_lacking(record, "scores of single sentences"))
        _print(record, Format.csv if output == Format.table else output, rows, [])
    elif outputs:
        _write_outputs(record, home, split, outputs, output)
    elif output == Format.table:
        terminal.print_summary(record, home, split, seeds)
        return
    else:
        rows = [row for row in result_rows(record) if split in (None, row["split"])]
        shown = [tables.results_table(record, split, seeds)]
        shown += [*tables.analysis_tables(record, split, seeds), *published_tables(record)]
        _print(record, output, rows, shown)
    for line in tables.incomplete(record):
        print(line, file=sys.stderr)


def _print(
    record: "SweepRecord", output: Format, rows: list[dict[str, Any]], shown: list["Table"]
) -> None:
    from simtune_dashboards import formats, tables, terminal

    shown = [table.noting(tables.override_notes([record])) for table in shown]
    if output == Format.table:
        for table in shown:
            terminal.print_table(table)
    elif output == Format.json:
        print_json(rows)
    elif output == Format.csv:
        print(formats.to_csv(rows), end="")
    else:
        write = formats.to_latex if output == Format.latex else formats.to_markdown
        print("\n".join(map(write, shown)), end="")


def _write_outputs(
    record: "SweepRecord", home: str | None, split: str | None, folder: Path, output: Format
) -> None:
    from simtune._shared import updating_folder
    from simtune.comparing.sentences import Sentences
    from simtune.recipe import InputError
    from simtune_dashboards.glossary import counted
    from simtune_dashboards.outputs import INDEX, write_outputs
    from simtune_dashboards.tables import override_notes

    with updating_folder(folder) as draft:
        if not (index := write_outputs(draft, record, Sentences(home), split)):
            raise InputError(_lacking(record, "outputs"))
    if output != Format.table:
        _print(record, output, index, [])
        return
    print(f"Wrote {counted(len(index), 'file')} of outputs. {folder / INDEX} lists them.")
    for note in override_notes([record]):
        print(note)


def _lacking(record: "SweepRecord", what: str) -> str:
    if any(model.rows for model in record.finals):
        return f"the recipe of {record.name} keeps no {what}; `simtune results` has its scores"
    return f"{record.name} has no results yet; `simtune status` says how far it is"
