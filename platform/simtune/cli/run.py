"""`simtune run`"""

import contextlib
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from simtune.cli.options import (
    HomeOption,
    JsonOption,
    SetOption,
    SweepArgument,
    command_line,
    print_json,
)
from simtune.engine.debugger import started_by_debugger
from simtune.engine.process import HANG_UP
from simtune.errors import StageError
from simtune.installed import registered
from simtune.runner.streams import lasting_output
from simtune.runner.wording import counted

if TYPE_CHECKING:
    from simtune.store.records import SweepRecord
    from simtune.store.store import Store
    from simtune.sweep.load import Sweep

RerunOption = Annotated[
    list[str] | None,
    typer.Option("--rerun", metavar="KIND", help="Build the stages of this kind afresh."),
]
JoinOption = Annotated[
    str | None, typer.Option("--address", help="Join a running Ray: auto, or its head's HOST:PORT.")
]
NoRayOption = Annotated[
    bool, typer.Option("--no-ray", help="Build the stages in this process, for a debugger.")
]
FailFastOption = Annotated[
    bool, typer.Option("--fail-fast", help="Stop the run as soon as a stage fails.")
]


def run(
    sweep: SweepArgument,
    home: HomeOption = None,
    overrides: SetOption = None,
    address: JoinOption = None,
    no_ray: NoRayOption = False,
    rerun: RerunOption = None,
    fail_fast: FailFastOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a sweep, or resume or extend it. What is finished is never computed again."""
    from simtune.sweep.load import Sweep

    run_and_report(
        lambda _: Sweep(sweep, overrides or (), home=home),
        home,
        address,
        rerun or [],
        as_json,
        use_ray=not no_ray,
        fail_fast=fail_fast or (no_ray and started_by_debugger()),
    )


@lasting_output()
def run_and_report(
    load: "Callable[[Store], Sweep]",
    home: str | None,
    address: str | None,
    rerun: list[str],
    as_json: bool,
    use_ray: bool = True,
    seen_as: str | None = None,
    fail_fast: bool = False,
) -> None:
    """`seen_as` is the home that leads to the store from where the output is read."""
    from rich.console import Console

    from simtune.engine.cluster import in_ray_job
    from simtune.runner.failures import FirstFailure
    from simtune.runner.run import run_sweep
    from simtune.store.store import Store
    from simtune.stored import result_rows

    # A live display would fight with a debugger for the terminal.
    console = Console(stderr=True, force_terminal=None if use_ray else False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for number in HANG_UP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, _hang_up)
    first = FirstFailure(fail_fast)
    again = "the same command without --rerun" if rerun else "the same command"
    resuming = f"Nothing finished is lost: {again} resumes the sweep."
    try:
        with contextlib.redirect_stdout(sys.stderr):
            loaded = load(store := Store(home))
            record = run_sweep(loaded, store, use_ray, rerun, console, address, first)
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            print(f"Stopped. {resuming}", file=sys.stderr)
        raise typer.Exit(130) from None
    if first.stopped_by:
        show = command_line("show", first.stage_id, home=seen_as or home)
        print(f"Stopped at the first failure. {resuming}", file=sys.stderr)
        print(f"  {show}  # the failure's log and traceback", file=sys.stderr)
        raise StageError(first.stopped_by) from first.error
    shown = store.sweep(record.name).overridden() is None
    next_steps = _next_steps(record, seen_as or home, shown)
    # The log of a Ray job or of `ray submit` is mostly read on another machine.
    remote = in_ray_job() or (address == "auto" and loaded.unpacked)
    if remote and not seen_as and store.address == str(store.home):
        next_steps.append(
            "Where this store is not mounted, add --address and the URL of Ray's dashboard."
        )
    if as_json:
        print_json(result_rows(record))
        print("", *next_steps, sep="\n", file=sys.stderr)
    else:
        summary = registered("views")["summary"].load()
        summary(record, home, aside=next_steps)
    for cell in record.cells:
        if cell.message:
            print(f"error: {cell.name} has no result: {cell.message}", file=sys.stderr)
    for warning in record.warnings if as_json else ():
        print(f"warning: {warning}", file=sys.stderr)
    raise typer.Exit(0 if record.state == "done" else 1)


def _hang_up(number: int, frame: object) -> None:
    """A closing terminal sends this twice, and the second must not cut the tidying short."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _next_steps(record: "SweepRecord", home: str | None, shown: bool) -> list[str]:
    """`shown` is whether commands show this run without --latest."""
    from simtune.store.mirror import ClusterHome

    sweep = [record.name] if shown else [record.name, "--latest"]
    commands = {"all numbers": ["results", *sweep, "--seeds"]}
    if ClusterHome.of(home):
        commands["copy the results and models"] = ["fetch", record.name]
    else:
        commands["curves, in MLflow"] = ["ui"]
    commands["figures, tables and sentences"] = ["report", *sweep]
    if record.trials:
        commands["the search"] = ["results", *sweep, "--trials"]
    if failed := [model for model in record.models if model.failed_attempt]:
        commands["the failure's log and traceback"] = ["show", failed[0].id]
    lines = [f"  {command_line(*words, home=home)}  # {what}" for what, words in commands.items()]
    did = (
        f"trained {counted(record.trained, 'new model')}"
        if record.built
        else "trained and built nothing"
    )
    return [f"This run {did}. To see more:", *lines]
