"""`simtune submit`, and what the script that it writes runs."""

import contextlib
import logging
import os
import pprint
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from simtune.cli.options import (
    HomeOption,
    JsonOption,
    SetOption,
    SweepArgument,
    command_line,
    print_json,
)
from simtune.cli.run import RerunOption, run_and_report
from simtune.errors import InputError

_HEADING = '"""A sweep packed by `simtune submit`. Run it on the head of a Ray cluster."""\n'


def submit(
    sweep: SweepArgument,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ray's dashboard. Default: RAY_ADDRESS.")
    ] = None,
    script: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a script for `ray submit` instead.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Do not follow the log.")] = False,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Send no data: the cluster has it at those paths.")
    ] = False,
    home: HomeOption = None,
    overrides: SetOption = None,
    rerun: RerunOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a sweep on a Ray cluster as a job, with its files and your own modules."""
    from simtune.engine.submission import JobClient
    from simtune.search.layout import Layout
    from simtune.store.store import Store, given_home
    from simtune.sweep.load import Sweep
    from simtune.sweep.packing import pack
    from simtune.writing import marked, writing_file

    if script and (address or detach):
        raise InputError("--script only writes a file; leave out --address and --detach")
    if script and rerun:
        raise InputError(
            "a script with --rerun would start afresh every time; give it to that one run: "
            + _ray_submit(script, "--", "--rerun", rerun[0])
        )
    if not (script or (address := address or os.environ.get("RAY_ADDRESS"))):
        raise InputError("give --address http://HOST:8265, or --script FILE for `ray submit`")
    with contextlib.redirect_stdout(sys.stderr):
        loaded = Sweep(sweep, overrides or (), read_files=not no_data, home=home)
        Layout(loaded)
    store = Store(home) if given_home(home) else None

    def text() -> str:
        packed = pack(loaded, overrides or (), store, not no_data)
        return _script(packed.model_dump(mode="json"), rerun or [])

    if script:
        # Private, since the sweep's runtime_env and tracking may hold credentials.
        with writing_file(script, marked(rf"\A{re.escape(_HEADING)}"), private=True) as draft:
            draft.write_text(text(), encoding="utf-8")
        next_step = f"Wrote {script}. Run it with: {_ray_submit(script)}"
        print_json({"name": loaded.name, "script": str(script)}) if as_json else print(next_step)
        return
    assert address
    logging.disable(logging.INFO)  # Ray tells of every upload
    jobs = JobClient(address)
    job = jobs.submit(loaded.name, text(), loaded.file.runtime_env)
    commands = {f"ray job {verb} {job} --address {address}": what for verb, what in _VERBS.items()}
    if store:
        commands[command_line("results", loaded.name, home=home)] = "the results so far"
    lines = [f"Submitted {job}.", *(f"  {line}  # {what}" for line, what in commands.items())]
    print("\n".join(lines), file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print_json({"name": loaded.name, "job": job})
    try:
        raise typer.Exit(0 if detach else jobs.follow(job))
    except KeyboardInterrupt:
        print(f"Job {job} goes on. `ray job stop` stops it.", file=sys.stderr)
        raise typer.Exit(130) from None


_VERBS = {"logs --follow": "its progress", "stop": "stop it; submitting again resumes it"}


def _script(packed: Mapping[str, Any], rerun: list[str]) -> str:
    content = pprint.pformat(packed, width=100, sort_dicts=False)
    return (
        f"{_HEADING}\nfrom simtune.cli.main import run_packed\n\nSWEEP = {content}\n\n"
        f'if __name__ == "__main__":\n    run_packed(SWEEP, rerun={rerun!r})\n'
    )


def _ray_submit(script: Path, *arguments: str) -> str:
    return shlex.join(["ray", "submit", "CLUSTER.yaml", str(script), *arguments])


def packed_app(content: Mapping[str, Any], packed_rerun: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.command()
    def run(
        address: Annotated[str, typer.Option(help="The head's HOST:PORT.")] = "auto",
        home: HomeOption = None,
        overrides: SetOption = None,
        rerun: RerunOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """Run or resume the sweep that this script holds."""
        from simtune.sweep.packing import PackedSweep, unpack

        packed = PackedSweep.model_validate(content)
        print(f"Running {packed.file} as it was at {packed.packed}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
            run_and_report(
                lambda store: unpack(packed, store, Path(scratch), overrides or ()),
                home or packed.home,
                address=address,
                rerun=[*packed_rerun, *(rerun or ())],
                as_json=as_json,
            )

    return app
