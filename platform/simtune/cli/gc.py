"""`simtune gc`"""

import collections
import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, print_json


def gc(
    checkpoints: Annotated[
        bool,
        typer.Option("--checkpoints", help="Also those of finished and of pruned trainings."),
    ] = False,
    unused: Annotated[
        bool, typer.Option("--unused", help="Also stages and files that no sweep needs any more.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them without asking.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what the store can do without, and then free it. No result loses what it rests on."""
    from rich.filesize import decimal

    from simtune.store.garbage import REASONS, find_garbage, remove_garbage
    from simtune.store.store import Store

    store = Store(home)
    found = find_garbage(store)
    wanted = {"leftovers": True, "checkpoints": checkpoints, "unused": unused}
    chosen = [item for item in found if wanted[item.reason]]
    sizes: collections.Counter[str] = collections.Counter()
    for item in found:
        sizes[item.reason] += item.size
    total = sum(item.size for item in chosen)
    shown = sys.stderr if as_json else sys.stdout
    for reason, meaning in REASONS.items():
        fate = "to free" if wanted[reason] else f"kept without --{reason}"
        print(f"{decimal(sizes[reason]):>10}  {fate}: {meaning}", file=shown, flush=True)
    asking = sys.stdin.isatty() and not as_json
    remove = bool(chosen) and (yes or (asking and typer.confirm(f"Free {decimal(total)}?")))
    if remove:
        remove_garbage(store, chosen)
    if as_json:
        items = [
            {"path": store.storage.locate(item.path), "bytes": item.size, "reason": item.reason}
            for item in chosen
        ]
        print_json({"bytes": total, "removed": remove, "items": items})
    elif remove:
        print(f"Freed {decimal(total)}.")
    else:
        print("Nothing was removed." + (f" --yes frees {decimal(total)}." if chosen else ""))
