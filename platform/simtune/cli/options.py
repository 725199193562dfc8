"""Options and output that commands share, those that other packages add included."""

import json
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from simtune.store.transfer import Depth

SweepArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep file, or the name of a shipped sweep.")
]
HomeOption = Annotated[
    str | None,
    typer.Option(
        "--home", help="The store: a folder or s3://. Default: SIMTUNE_HOME, else ~/.simtune."
    ),
]
AddressOption = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="URL",
        help="Read a cluster's store through Ray's dashboard. --home then names a store there.",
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


def reach(
    address: str | None,
    home: str | None,
    depth: "Depth",
    names: Sequence[str] = (),
    stage: str | None = None,
) -> str | None:
    """The home to read. With an `address`, a fresh copy of that much of the cluster's store."""
    if not address:
        return home
    from simtune.engine.remote import refresh_mirror
    from simtune.store.mirror import ClusterHome
    from simtune.store.transfer import Request

    cluster = ClusterHome(address.rstrip("/"), home)
    refresh_mirror(cluster, Request(names=list(names), depth=depth, stage=stage))
    return str(cluster)


def command_line(command: str, name: str | None = None, *options: str, home: str | None) -> str:
    """A command to suggest, ready to paste. `name` is its argument, such as a sweep's name."""
    from simtune.store.mirror import ClusterHome

    if cluster := ClusterHome.of(home):
        options, home = (*options, "--address", cluster.dashboard), cluster.home
    options += ("--home", home) if home else ()
    if name and name.startswith("-"):
        return shlex.join(["simtune", command, *options, "--", name])
    return shlex.join(["simtune", command, *filter(None, [name]), *options])
