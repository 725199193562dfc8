"""`simtune sample`"""

from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, command_line, print_json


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
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export a blinded sample for people to judge, or read their answers back."""
    from simtune.recipe import InputError
    from simtune.stored import read_sweep
    from simtune_dashboards import judgement, terminal
    from simtune_dashboards.curves import check_latency, check_split, splits_of
    from simtune_dashboards.sentences import Sentences

    record, store = read_sweep(name, home), Sentences(home)
    if not splits_of(record):
        raise InputError(f"{name} has no results yet; run it to its end")
    if read:
        rows = judgement.judged_rates(record, read, store)
        if as_json:
            print_json(rows)
        else:
            terminal.print_table(judgement.rates_table(name, rows))
        return
    path = output or Path(f"{name}-sample.csv")
    if path.exists() or not path.parent.is_dir():
        raise InputError(
            f"{path} may hold answers, or lacks its folder; give a new file as --output"
        )
    check_split(record, split)
    check_latency(latency)
    design = judgement.Design(
        seed, sentences, splits_of(record).index(split) if split else None, latency
    )
    systems = judgement.draw(record, design, store)
    count = judgement.write_sample(path, systems)
    if as_json:
        print_json({"file": str(path), "rows": count, "systems": list(systems)})
        return
    print(f"Wrote {count} outputs of {len(systems)} systems to {path}, in shuffled order.")
    print(
        "Under `hallucinated`, write yes if a translation says what its source does not, else no:"
    )
    print(f"  {command_line('sample', name, '--read', str(path), home=home)}")
