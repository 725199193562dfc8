"""Send a script to Slurm from a login node, and follow the job."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from simtune.errors import InputError
from simtune.sweep.load import Sweep

HEADING = (
    "#!/bin/sh\n# A sweep packed by `simtune submit --slurm`. sbatch's own options replace these.\n"
)
_WARNING_SECONDS = 120
_POLL_SECONDS = 5  # a cluster's controller serves all of its users
_GPU_OPTIONS = ("--gpus", "--gres", "-G", "--tres-per-task")
_GPU_VARIABLES = ("SBATCH_GPUS", "SBATCH_GRES", "SBATCH_TRES_PER_TASK")
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"),
)


def slurm(*command: str, script: str | None = None) -> str:
    """What one of Slurm's programs prints."""
    if not shutil.which(command[0]):
        raise InputError(f"there is no {command[0]} here; use --slurm on the cluster's login node")
    done = subprocess.run(command, input=script or "", capture_output=True, encoding="utf-8")
    if done.returncode:
        raise InputError(f"{command[0]} refused: {done.stderr.strip()}")
    return done.stdout


def batch_script(name: str, python: str) -> str:
    """Slurm keeps it, so a job that is requeued runs the sweep as it was submitted."""
    title = "-".join(["simtune", *re.findall("[A-Za-z0-9]+", name)])
    defaults = (
        f"--job-name={title}",
        "--requeue",
        "--open-mode=append",
        f"--signal=B:USR2@{_WARNING_SECONDS}",  # Tune takes USR1 for itself
    )
    options = "".join(f"#SBATCH {option}\n" for option in defaults)
    # Every text in the script is quoted, so none of its lines can be the closing word.
    return f"{HEADING}{options}exec {shlex.quote(sys.executable)} -P - <<'END'\n{python}END\n"


def check_options(sweep: Sweep, options: Sequence[str]) -> None:
    """Better now than after hours in the queue."""
    asked = any(option.startswith(_GPU_OPTIONS) for option in options)
    asked = asked or any(name.startswith(_GPU_VARIABLES) for name in os.environ)
    if not asked and any(sweep.file.resources.of(stage).gpu for stage in sweep.stages):
        raise InputError(
            f"{sweep.name} needs GPUs, and the job asks Slurm for none; add --gpus-per-node=1, "
            "or as many as you want to use"
        )


def submit(script: str, options: Sequence[str]) -> str:
    """Returns the job's id."""
    if words := [word for word in options[:1] if not word.startswith("-")]:
        raise InputError(f"{words[0]} is no option of sbatch; submit one sweep at a time")
    said = slurm("sbatch", "--parsable", *options, script=script).strip()
    if not (job := re.match(r"\d+", said.rpartition("\n")[2])):
        raise InputError(f"sbatch submitted no job{f': {said}' if said else ''}; check its options")
    return job[0]


def follow(job: str) -> int:
    """Copy its log to standard error until it ends, and return the status for `submit`."""
    copied, last = 0, ""
    while True:
        try:
            shown = slurm("scontrol", "show", "job", job)
        except InputError as error:
            raise ConnectionError(f"{error}; `sacct --job {job}` says how it went on") from None
        state, code = _field(shown, r"JobState=(\w+)"), _field(shown, r"\bExitCode=(\d+)")
        if state == "PENDING" != last:
            print(f"Job {job} is waiting in Slurm's queue.", file=sys.stderr, flush=True)
        if (log := Path(_field(shown, "StdErr=(.*)"))).is_file():
            with log.open("rb") as file:
                file.seek(copied)
                lines = [line for line in file if line.endswith(b"\n")]
            copied += sum(map(len, lines))
            print(b"".join(lines).decode(errors="replace"), end="", file=sys.stderr, flush=True)
        # A job that has timed out may be about to requeue itself.
        if state in _ENDED and (state != "TIMEOUT" or last == state):
            break
        last = state
        time.sleep(_POLL_SECONDS)
    if state == "COMPLETED" or (state == "FAILED" and code in ("1", "2", "130")):
        return int(code)
    print(f"Job {job} ended as {state}. Submit the sweep again to resume it.", file=sys.stderr)
    return 130 if state == "CANCELLED" else 1


def _field(shown: str, pattern: str) -> str:
    found = re.search(pattern, shown)
    return found[1] if found else ""
