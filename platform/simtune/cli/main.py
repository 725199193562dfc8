"""The `simtune` command. Exit status: 0 done, 1 not all done, 2 bad input, 130 stopped."""

import bdb
import importlib.metadata
import io
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from simtune.cli import check, fetch, gc, job, plan, run, show, status, stop, submit, sync, ui
from simtune.cli.sharing import bundle, reproduce
from simtune.credentials import redact
from simtune.engine.debugger import started_by_debugger
from simtune.errors import InputError, StageError, StoreError
from simtune.installed import registered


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
    app.command()(plan.plan)
    app.command()(check.check)
    app.command()(run.run)
    # Options that it does not know are for sbatch.
    app.command(context_settings={"ignore_unknown_options": True})(submit.submit)
    for command in (status.status, stop.stop, show.show, fetch.fetch, ui.ui, sync.sync, gc.gc):
        app.command()(command)
    app.command()(bundle)
    app.command()(reproduce)
    for entry in registered("commands"):
        app.command(entry.name)(entry.load())
    return app


def main() -> None:
    _call(create_app(), "simtune")


def run_packed(
    packed: Mapping[str, Any],
    rerun: list[str],
    seen_as: str | None = None,
    slurm: bool = False,
    fail_fast: bool = False,
) -> None:
    """What a script from `simtune submit` calls."""
    _call(job.packed_app(packed, rerun, seen_as, slurm, fail_fast), None)


def _call(app: typer.Typer, name: str | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name=name)
    except bdb.BdbQuit:
        if started_by_debugger():  # it would take any other ending for a reason to start again
            raise
        print("Stopped, as you have quit the debugger.", file=sys.stderr)
        sys.exit(130)
    except (InputError, StageError, StoreError) as error:
        for line in redact(str(error)).splitlines():
            print(f"error: {line}", file=sys.stderr)
        if not ((cause := error.__cause__) and started_by_debugger()):
            sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        said = f"{error.filename}: {error.strerror}; check that path" if error.filename else error
        print(f"error: {redact(str(said))}", file=sys.stderr)
        sys.exit(1)
    else:
        return
    raise cause  # outside the handler, so that the debugger gets it as it was
