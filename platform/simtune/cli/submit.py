"""`simtune submit`"""

import contextlib
import os
import pprint
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simtune.cli.options import (
    HomeOption,
    JsonOption,
    SetOption,
    SweepArgument,
    command_line,
    print_json,
)
from simtune.cli.run import FailFastOption, RerunOption
from simtune.errors import InputError

if TYPE_CHECKING:
    from simtune.sweep.load import Sweep

_HEADING = '"""A sweep packed by `simtune submit`. Run it on the head of a Ray cluster."""\n'
_STOP = "stop it; submitting again resumes it"


def submit(
    sweep: SweepArgument,
    sbatch_options: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SBATCH OPTIONS]", help="With --slurm, such as --nodes=2."),
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ray's dashboard. Default: RAY_ADDRESS.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="As a Slurm job, with sbatch.")] = False,
    script: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write a script, for `ray submit` or sbatch."),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Do not follow the log.")] = False,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Send no data: the cluster has it at those paths.")
    ] = False,
    home: HomeOption = None,
    overrides: SetOption = None,
    rerun: RerunOption = None,
    fail_fast: FailFastOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a sweep as a job of Ray or of Slurm, with its files and your own modules."""
    from simtune.engine import sbatch
    from simtune.engine.submission import JobClient
    from simtune.search.layout import Layout
    from simtune.store.mirror import ClusterHome
    from simtune.store.store import Store, given_home
    from simtune.sweep.load import Sweep
    from simtune.sweep.packing import pack

    options, rerun = sbatch_options or [], rerun or []
    if stray := [sweep] if sweep.startswith("-") else [] if slurm else options:
        raise InputError(
            f"`submit` has no option {stray[0]}; those of sbatch come after the sweep and --slurm"
        )
    if slurm and address:
        raise InputError("--slurm starts a Ray of its own in the job; leave out --address")
    if script:
        _check_script(script, slurm, rerun, bool(address or detach))
    elif not (slurm or (address := address or os.environ.get("RAY_ADDRESS"))):
        raise InputError(
            "give --address http://HOST:8265, or --slurm, or --script FILE for `ray submit`"
        )
    with contextlib.redirect_stdout(sys.stderr):
        loaded = Sweep(sweep, overrides or (), read_files=not no_data, home=home)
        Layout(loaded)
    # The nodes of a Slurm cluster share the user's home folder, and so the default store.
    store = Store(home) if slurm or given_home(home) else None
    if address and not store:
        there = loaded.file.runtime_env.get("env_vars", {}).get("SIMTUNE_HOME")
        home = str(ClusterHome(address.rstrip("/"), there))

    def text() -> str:
        packed = pack(loaded, overrides or (), store, not no_data).model_dump(mode="json")
        seen_as = store.address if store else home
        given = {"rerun": rerun, "seen_as": seen_as, "slurm": slurm, "fail_fast": fail_fast}
        python = _script(packed, given)
        return sbatch.batch_script(loaded.name, python) if slurm else python

    if script:
        _write(loaded, script, text, _start(script, slurm, *options), as_json)
    elif slurm:
        sbatch.check_options(loaded, options)
        job = sbatch.submit(text(), options)
        commands = {f"squeue --job {job}": "whether it has started", f"scancel {job}": _STOP}
        _announce(loaded, job, commands, home, as_json)
        _follow(lambda: 0 if detach else sbatch.follow(job), job, "scancel")
    else:
        assert address
        jobs = JobClient(address)
        job = jobs.submit(loaded.name, text(), loaded.file.runtime_env)
        verbs = {"logs --follow": "its log", "stop": _STOP}
        commands = {f"ray job {v} {job} --address {address}": what for v, what in verbs.items()}
        _announce(loaded, job, commands, home, as_json)
        _follow(lambda: 0 if detach else jobs.follow(job), job, "ray job stop")


def _check_script(script: Path, slurm: bool, rerun: list[str], submits: bool) -> None:
    if submits:
        raise InputError("--script only writes a file; leave out --address and --detach")
    if rerun:
        once = _start(script, False, "--", "--rerun", rerun[0])
        remedy = "leave out --script" if slurm else f"give it to that one run: {once}"
        raise InputError(f"a script with --rerun would start afresh every time; {remedy}")


def _start(script: Path, slurm: bool, *arguments: str) -> str:
    if slurm:
        return shlex.join(["sbatch", *arguments, str(script)])
    return shlex.join(["ray", "submit", "CLUSTER.yaml", str(script), *arguments])


def _script(packed: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    content = pprint.pformat(packed, width=100, sort_dicts=False)
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return (
        f"{_HEADING}\nfrom simtune.cli.main import run_packed\n\nSWEEP = {content}\n\n"
        f'if __name__ == "__main__":\n    run_packed(SWEEP, {arguments})\n'
    )


def _write(sweep: "Sweep", path: Path, text: Callable[[], str], start: str, as_json: bool) -> None:
    from simtune.engine.sbatch import HEADING
    from simtune.writing import marked, writing_file

    ours = marked(rf"\A({re.escape(_HEADING)}|{re.escape(HEADING)})")
    # Private, since the sweep's runtime_env and tracking may hold credentials.
    with writing_file(path, ours, private=True) as draft:
        draft.write_text(text(), encoding="utf-8")
    if as_json:
        print_json({"name": sweep.name, "script": str(path)})
    else:
        print(f"Wrote {path}. Run it with: {start}")


def _announce(
    sweep: "Sweep", job: str, commands: dict[str, str], home: str | None, as_json: bool
) -> None:
    ours = {"status": "how far it has come", "results": "the results so far"}
    commands = commands | {command_line(c, sweep.name, home=home): w for c, w in ours.items()}
    lines = [f"Submitted {job}.", *(f"  {line}  # {what}" for line, what in commands.items())]
    print("\n".join(lines), file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print_json({"name": sweep.name, "job": job})


def _follow(status: Callable[[], int], job: str, stop: str) -> None:
    try:
        raise typer.Exit(status())
    except KeyboardInterrupt:
        print(f"Job {job} goes on. `{stop}` stops it.", file=sys.stderr)
        raise typer.Exit(130) from None
