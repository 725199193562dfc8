"""`simtune stop`"""

import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, command_line, print_json

_PATIENCE_SECONDS = 120


def stop(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The sweep's name.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a sweep's run as Ctrl-C does, from any machine that has its store."""
    from simtune.store.heartbeat import has_driver, stop_driver
    from simtune.store.store import Store

    store = Store(home)
    folder = store.sweep(name)
    running = has_driver(folder)
    if running:
        print(f"Asking the run of {name} to stop...", file=sys.stderr)
    else:
        store.read_sweep(name)  # which refuses an unknown name
    ended = not running or stop_driver(folder, _PATIENCE_SECONDS)
    if as_json:
        print_json({"name": name, "was_running": running, "running": not ended})
    elif not running:
        print(f"{name} is not running. If it waits in Slurm's queue, end that job with scancel.")
    elif ended:
        print(f"{name} has stopped. Nothing finished is lost: run or submit it again to go on.")
    else:
        hint = command_line("status", name, home=home)
        print(f"{name} is still busy, and stops as soon as it can. To see when it has: {hint}")
    raise typer.Exit(0 if ended else 1)
