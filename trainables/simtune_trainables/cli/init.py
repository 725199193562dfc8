"""`simtune init`"""

import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from simtune.cli.options import command_line

Files = tuple[Path, Path]


def _files(text: str) -> Any:
    return typer.Option(metavar="SOURCE TARGET", help=text)


def init(
    sweep: Annotated[Path, typer.Argument(metavar="FILE", help="The sweep file to write.")],
    train: Annotated[Files | None, _files("Your training files, with a sentence a line.")] = None,
    valid: Annotated[Files | None, _files("Validation files. Default: pairs set aside.")] = None,
    test: Annotated[Files | None, _files("Test files. Default: pairs set aside.")] = None,
    corpus: Annotated[
        str | None, typer.Option(metavar="NAME", help="A named corpus, such as multi30k or toy.")
    ] = None,
    languages: Annotated[
        tuple[str, str] | None,
        _files("Such as cs en. Default: from the files' names, or a named corpus into English."),
    ] = None,
    minutes: Annotated[
        float, typer.Option(help="About how long the sweep may take. More gives better models.")
    ] = 30,
) -> None:
    """Write a first sweep for your data, of a baseline against KD, sized for this machine."""
    import torch

    from simtune._shared import writing_file
    from simtune.recipe import InputError
    from simtune_trainables.data.first_section import first_section
    from simtune_trainables.kd_simt.starter import Starter

    if sweep.suffix not in (".yaml", ".yml"):
        raise InputError(f"{sweep}: give the new sweep file a name that ends in .yaml")
    if (train is None) == (corpus is None):
        raise InputError("give either --train SOURCE TARGET, or --corpus NAME")
    if not 0 < minutes < math.inf:
        raise InputError(f"--minutes {minutes:g}: give a number above 0")
    given = {"train": train, "valid": valid, "test": test}
    splits = {name: files for name, files in given.items() if files}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with writing_file(sweep) as draft:
        data = first_section(sweep, splits, corpus, languages)
        starter = Starter(minutes, cores or 1, torch.cuda.is_available(), data.pairs, data.alphabet)
        draft.write_text(starter.text(data.keys), encoding="utf-8")
    direction = f"{data.keys['source']} to {data.keys['target']}"
    print(f"Wrote {sweep}, for {direction}. It is sized for {starter.sized_for}.")
    run = command_line("run", str(sweep), home=None)
    print(*data.notes, *starter.notes, f"Next: {run}", sep="\n")
