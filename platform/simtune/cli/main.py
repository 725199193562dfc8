"""The `simtune` command. Exit status: 0 done, 1 a cell has no result, 2 bad input, 130 stopped."""

import importlib.metadata
import io
import sys
from typing import Annotated

import typer

from simtune.cli import plan, run, show, status, ui
from simtune.errors import InputError


def _print_version(asked: bool) -> None:
    if asked:
        print(importlib.metadata.version("simtune"))
        raise typer.Exit


def _simtune(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Sweeps and ablations for machine translation. Try: simtune run quickstart"""


def create_app() -> typer.Typer:
    app = typer.Typer(
        callback=_simtune,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (plan.plan, run.run, status.status, show.show, ui.ui):
        app.command()(command)
    for entry in importlib.metadata.entry_points(group="simtune.commands"):
        app.command(entry.name)(entry.load())
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        create_app()(prog_name="simtune")
    except InputError as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(2)
