"""`simtune sync`"""

import dataclasses
import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, print_json


def sync(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all sweeps.")
    ] = None,
    uri: Annotated[
        str | None, typer.Option(help="Another MLflow than the one that each sweep last used.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring MLflow up to date with the store."""
    from simtune.store.store import Store
    from simtune.tracking import update

    store = Store(home)
    outcomes = update.sync(store, names or store.sweep_names(), uri)
    for outcome in outcomes:
        if outcome.error:
            print(f"error: {outcome.name}: {outcome.error}", file=sys.stderr)
        elif not as_json:
            print(f"{outcome.name} is up to date in {outcome.uri}")
    if as_json:
        print_json(list(map(dataclasses.asdict, outcomes)))
    elif not outcomes:
        print(f"No sweep has run in {store.address}.")
    raise typer.Exit(1 if any(outcome.error for outcome in outcomes) else 0)
