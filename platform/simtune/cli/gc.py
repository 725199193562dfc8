"""`simtune gc`"""

import dataclasses
import sys
from typing import Annotated

import typer

from simtune.cli.options import HomeOption, JsonOption, print_json


def gc(
    checkpoints: Annotated[
        bool,
        typer.Option("--checkpoints", help="Also those of finished and of pruned trainings."),
    ] = False,
    losers: Annotated[
        bool, typer.Option("--losers", help="Also the models of search trials that lost.")
    ] = False,
    unused: Annotated[
        bool, typer.Option("--unused", help="Also stages, files and code that no sweep needs.")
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
    found, needs = find_garbage(store)
    wanted = {"leftovers": True, "checkpoints": checkpoints, "losers": losers, "unused": unused}
    chosen = [item for item in found if wanted[item.reason]]
    lines = []
    for reason, meaning in REASONS.items():
        size = sum(item.size for item in found if item.reason == reason)
        fate = "to free" if wanted[reason] else f"kept without --{reason}"
        lines.append(f"{decimal(size):>10}  {fate}: {meaning}")
    lines += [
        f"Sweep {name} was edited after its latest run, so it keeps all that it has ever used "
        "until it has run again."
        for name in (needs.edited if unused or losers else ())
    ]
    if models := [item.model for item in chosen if item.model]:
        lines += ["These models would be removed:", *(f"  {model}" for model in models)]
    print("\n".join(lines), file=sys.stderr if as_json else sys.stdout, flush=True)
    total = sum(item.size for item in chosen)
    asking = sys.stdin.isatty() and not as_json
    remove = bool(chosen) and (yes or (asking and typer.confirm(f"Free {decimal(total)}?")))
    if remove:
        chosen = remove_garbage(store, chosen)
        total = sum(item.size for item in chosen)
    if as_json:
        items = [
            {"path": store.storage.locate(item.path), "bytes": item.size, "reason": item.reason}
            for item in chosen
        ]
        lost = [dataclasses.asdict(item.model) for item in chosen if item.model]
        print_json({"bytes": total, "removed": remove, "items": items, "models": lost})
    elif remove:
        print(f"Freed {decimal(total)}.")
    else:
        print("Nothing was removed." + (f" --yes frees {decimal(total)}." if chosen else ""))
