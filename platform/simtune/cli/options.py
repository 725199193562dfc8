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
LatestOption = Annotated[
    bool, typer.Option("--latest", help="The latest run, also if it had --set.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def command_line(command: str, name: str | None = None, *options: str, home: str | None) -> str:
    """A command to suggest, ready to paste. `name` is its argument, such as a sweep's name."""
    options += ("--home", home) if home else ()
    if name and name.startswith("-"):
        return shlex.join(["simtune", command, *options, "--", name])
    return shlex.join(["simtune", command, *filter(None, [name]), *options])
