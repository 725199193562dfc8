"""`simtune status`"""

import collections
import shlex
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simtune.cli.options import (
    AddressOption,
    HomeOption,
    JsonOption,
    LatestOption,
    command_line,
    print_json,
    reach,
)
from simtune.runner.wording import duration

if TYPE_CHECKING:
    from simtune.store.store import Store


def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One sweep.")] = None,
    latest: LatestOption = False,
    home: HomeOption = None,
    address: AddressOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how far each sweep has come and its time left, or one sweep cell by cell."""
    from simtune.store.store import Store

    names = [name] if name else []
    store = Store(home := reach(address, home, "progress", names))
    sweeps = [
        _describe(store, each, latest, bool(address)) for each in names or store.sweep_names()
    ]
    if as_json:
        print_json(sweeps[0] if name else sweeps)
        return
    if not sweeps:
        first = f"submit quickstart --address {address}" if address else "run quickstart"
        print(f"No sweep has run in {store.address}. Try: simtune {first}")
    for sweep in sweeps:
        done = sum(cell["state"] == "done" for cell in sweep["cells"])
        trials = ", ".join(f"{count} {state}" for state, count in sweep["trials"].items())
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(sweep["updated"]))
        overrides = shlex.join(word for each in sweep["overrides"] for word in ("--set", each))
        title = f"{sweep['name']} with {overrides}" if overrides else sweep["name"]
        print(
            f"{title}: {sweep['state']}, {done} of {len(sweep['cells'])} cells done"
            f"{f'; trials: {trials}' if trials else ''} (as of {updated})"
        )
        if sweep["state"] == "running":
            left = sweep["seconds_left"]
            print(f"  time left: {'not known yet' if left is None else f'about {duration(left)}'}")
        for model in sweep["training"]:
            print(
                f"  training {model['model']} for {model['cell']}: {model['step']}/{model['total']}"
            )
        for cell in sweep["cells"] if name else ():
            print(f"  {cell['name']}: {': '.join(filter(None, [cell['state'], cell['message']]))}")
        if name and sweep["failed"]:
            hint = command_line("show", sweep["failed"][0], home=home)
            print(f"  {hint}  # the first failure's log and traceback")


def _describe(store: "Store", name: str, latest: bool, copy: bool) -> dict[str, Any]:
    """A run that is going on is always shown. A `copy` has a heartbeat only of such a run."""
    from simtune.store.heartbeat import has_driver, has_heartbeat

    alive = (has_heartbeat if copy else has_driver)(store.sweep(name))
    record = store.read_sweep(name, latest or alive)
    training = [
        {"model": model.id, "cell": model.cell, "step": curve[-1].step, "total": curve[-1].total}
        for model in record.models
        if alive and model.state == "running" and model.attempt
        if (curve := store.attempt(model.attempt).curve())
    ]
    # The record is not renewed while every running stage is silent.
    left, since = record.seconds_left if alive else None, max(0, time.time() - record.updated)
    return {
        "name": record.name,
        "state": "interrupted" if record.state == "running" and not alive else record.state,
        "overrides": record.overrides,
        "updated": record.updated,
        "seconds_left": left and max(0, left - since),
        "cells": [cell.model_dump(include={"name", "state", "message"}) for cell in record.cells],
        "trials": collections.Counter(trial.state for trial in record.trials),
        "training": training,
        "failed": [model.id for model in record.models if model.failed_attempt],
    }
