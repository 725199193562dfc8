"""`simtune sample`"""

from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, LatestOption, command_line, print_json
from simtune_dashboards.cli.reading import shown_sweep


def sample(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The sweep's name.")],
    output: Annotated[
        Path | None, typer.Option(help="The file to write. Default: NAME-sample.csv.")
    ] = None,
    read: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Read a filled-in sample instead."),
    ] = None,
    sentences: Annotated[int, typer.Option(min=1, help="Sources for each system.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the sources.")] = 1,
    latency: Annotated[
        float | None, typer.Option(help="The AL to take each system nearest to.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="Default: all test sets.")] = None,
    latest: LatestOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export a blinded sample for people to judge, or read their answers back."""
    from simtune._shared import writing_file
    from simtune.comparing.curves import check_latency, chosen_split, splits_of
    from simtune.comparing.sentences import Sentences
    from simtune.recipe import InputError
    from simtune_dashboards import judgement, terminal
    from simtune_dashboards.naming import stem_of
    from simtune_dashboards.tables import override_notes

    record, store = shown_sweep(name, home, latest), Sentences(home)
    if not splits_of(record):
        raise InputError(f"{name} has no results yet; run it to its end")
    if read:
        rows = judgement.judged_rates(record, read, store)
        if as_json:
            print_json(rows)
        else:
            table = judgement.rates_table(record.name, rows)
            terminal.print_table(table.noting(override_notes([record])))
        return
    path = output or Path(f"{stem_of([record.name])}-sample.csv")
    split = chosen_split(record, split)
    check_latency(latency)
    design = judgement.Design(
        seed, sentences, splits_of(record).index(split) if split else None, latency
    )
    # Not even an earlier sample is replaced, since it may hold answers.
    with writing_file(path) as draft:
        systems = judgement.draw(record, design, store)
        count = judgement.write_sample(draft, systems)
    if as_json:
        written = {"file": str(path), "rows": count, "systems": list(systems)}
        print_json(written | {"overrides": record.overrides})
        return
    print(f"Wrote {count} outputs of {len(systems)} systems to {path}, in shuffled order.")
    for note in override_notes([record]):
        print(note)
    print(
        "Under `hallucinated`, write yes if a translation says what its source does not, else no:"
    )
    options = ["--read", str(path), *["--latest"] * latest]
    print(f"  {command_line('sample', record.name, *options, home=home)}")
