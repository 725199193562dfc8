"""Options and output that commands share, those that other packages add included."""

import json
import shlex
from typing import Annotated, Any

import typer

SweepArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep file, or the name of a shipped sweep.")
]
HomeOption = Annotated[
    str | None,
    typer.Option(
        "--home", help="The store: a folder or s3://. Default: SIMTUNE_HOME, else ~/.simtune."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the file. Repeatable."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def command_line(*words: str, home: str | None) -> str:
    """A command to suggest, ready to paste."""
    return shlex.join(["simtune", *words, *(["--home", home] if home else [])])
