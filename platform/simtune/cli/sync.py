"""`simtune sync`"""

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
    from simtune.credentials import public_address
    from simtune.store.heartbeat import has_driver
    from simtune.store.store import Store
    from simtune.tracking.process import Tracker, recorded_uri

    store, outcomes = Store(home), []
    for record in [store.read_sweep(name) for name in names or store.sweep_names()]:
        target = uri or recorded_uri(store, record)
        if has_driver(store.sweep(record.name)):
            problem: str | None = "it is running, and its driver writes to MLflow; sync it later"
        else:
            problem = Tracker(store, record.name, target).close()
        outcomes.append({"name": record.name, "uri": public_address(target), "error": problem})
        if problem:
            print(f"error: {record.name}: {problem}", file=sys.stderr)
        elif not as_json:
            print(f"{record.name} is up to date in {public_address(target)}")
    if as_json:
        print_json(outcomes)
    elif not outcomes:
        print(f"No sweep has run in {store.address}.")
    raise typer.Exit(1 if any(outcome["error"] for outcome in outcomes) else 0)
