"""`simtune fetch`"""

from typing import Annotated

import typer

from simtune.cli.options import JsonOption, command_line, print_json


def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The sweep's name.")],
    address: Annotated[str, typer.Option(metavar="URL", help="Ray's dashboard.")],
    home: Annotated[
        str | None, typer.Option("--home", help="The store on the cluster. Default: its head's.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(help="The store here. Default: SIMTUNE_HOME, else ~/.simtune.")
    ] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also those, which `export --average` needs.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Copy a sweep's results and models from a cluster into a store on this machine."""
    from simtune.engine.remote import fetch_sweep
    from simtune.store.mirror import ClusterHome
    from simtune.store.store import Store

    store = Store(to)
    fetch_sweep(ClusterHome(address.rstrip("/"), home), name, store, checkpoints)
    record = store.read_sweep(name)
    models = list(dict.fromkeys(model.id for model in record.finals if model.state == "done"))
    if as_json:
        print_json({"name": record.name, "state": record.state, "models": models})
        return
    print(f"Fetched {record.name} into {store.address}. Finished models: {len(models)}.")
    if record.state == "running":
        print("It is still running. Fetch it again later to get the rest.")
    commands = {
        "all numbers, and the models' ids": ["results", record.name, "--seeds"],
        "figures, tables and sentences": ["report", record.name],
        "put it into this machine's MLflow": ["sync", record.name],
    }
    for what, words in commands.items():
        print(f"  {command_line(*words, home=to)}  # {what}")
