"""Within a Slurm job: a Ray on all of its nodes, and a new turn in the queue at its time limit.

The batch script's process is the driver, and starts Ray's head itself. On each other node, srun
runs this module.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from simtune.engine.cluster import live_nodes
from simtune.engine.failures import not_shared
from simtune.engine.local_ray import local_ray
from simtune.engine.sbatch import slurm
from simtune.errors import InputError, StageError
from simtune.store.store import Store

_JOIN_SECONDS = 900
# They describe the job's own tasks, and srun would apply them to our one task on each node.
_OF_TASKS = re.compile(r"(SLURM|SRUN)_(NTASKS.*|NPROCS|.*_PER_TASK|CPUS_PER_GPU|GPUS(_PER_.*)?)")


def was_requeued() -> bool:
    return "SLURM_RESTART_COUNT" in os.environ


@contextlib.contextmanager
def requeued_at_time_limit(home: str | None, name: str) -> Iterator[None]:
    """Slurm's warning stops the run as Ctrl-C does. Slurm itself requeues a pre-empted job."""
    store, warned = Store(home), []
    if not store.exists:
        raise InputError(f"node {socket.gethostname()} {not_shared(store.address)}")

    def attempts() -> set[str]:
        return {ref for each in store.sweep(name).records() for ref in (*each.used, *each.tried)}

    def stop(number: int, frame: object) -> None:
        warned.append(number)
        signal.raise_signal(signal.SIGTERM)

    before = attempts()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, stop)
    try:
        yield
    except BaseException as error:
        stopped = isinstance(error, KeyboardInterrupt) or getattr(error, "exit_code", 0) == 130
        job = os.environ["SLURM_JOB_ID"]
        # No warning comes if the limit was lowered to a time that has passed.
        if not (
            stopped and (warned or "Reason=TimeLimit" in slurm("scontrol", "show", "job", job))
        ):
            raise
        new = map(store.attempt, attempts() - before)
        if not any(a.manifest or any(saved.record for saved in a.checkpoints()) for a in new):
            raise StageError(
                "the job's time ended before any stage had finished or written a checkpoint, so "
                "it is not requeued; submit it with a longer --time"
            ) from None
        print("The job is at its time limit. It is requeued, and then goes on.", file=sys.stderr)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends one while this process ends
        slurm("scontrol", "requeue", job)
        raise


@contextlib.contextmanager
def allocated_ray(runtime_env: Mapping[str, Any]) -> Iterator[None]:
    """With one node, it stays on loopback."""
    others = _allocation()
    del others[os.environ["SLURMD_NODENAME"]]
    ip = _own_address_towards(_address_of(next(iter(others)))) if others else None
    with local_ray(runtime_env, ip, **_share()) as head, contextlib.ExitStack() as stack:
        steps = [
            stack.enter_context(_srun([n for n in others if others[n] == share], *share, head))
            for share in set(others.values())
        ]
        deadline = time.monotonic() + _JOIN_SECONDS
        while len(live_nodes()) <= len(others):
            if time.monotonic() > deadline or any(step.poll() is not None for step in steps):
                raise StageError(
                    f"only {len(live_nodes())} of the job's {len(others) + 1} nodes have joined "
                    f"Ray at {head}; see the lines above, check that the nodes reach each other's "
                    "ports, or ask for one node"
                )
            time.sleep(0.5)
        yield


@contextlib.contextmanager
def _srun(nodes: list[str], cpus: int, gpus: int, head: str) -> "Iterator[subprocess.Popen[bytes]]":
    """Ray's token travels in the environment, which only this user can read."""
    count = len(nodes)
    options = [f"--nodes={count}", f"--ntasks={count}", f"--nodelist={','.join(nodes)}"]
    options += [f"--cpus-per-task={cpus}", "--whole", "--cpu-bind=none", "--export=ALL"]
    options += [f"--gres=gpu:{gpus}"] if gpus else []  # or it gets the GPUs of one task only
    command = ["srun", *options, sys.executable, "-P", "-m", __name__, head]
    variables = {name: value for name, value in os.environ.items() if not _OF_TASKS.fullmatch(name)}
    step = subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=sys.__stderr__)
    try:
        yield step
    finally:
        try:
            step.communicate(timeout=15)  # which closes its input
        except subprocess.TimeoutExpired:
            step.terminate()


def _allocation() -> dict[str, tuple[int, int]]:
    """The job's CPUs and GPUs on each node. Slurm writes the CPUs as in `8(x2),4`."""

    def expand(nodes: str) -> list[str]:
        return slurm("scontrol", "show", "hostnames", nodes).split()

    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_JOB_CPUS_PER_NODE"])
    cpus = [int(count) for count, times in runs for _ in range(int(times or 1))]
    shown = slurm("scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"])
    gpus = {
        node: sum(map(int, re.findall(r"\bgpu(?::[^:,(]+)?(?::|\(CNT:)(\d+)\b", held)))
        for nodes, held in re.findall(r"\bNodes=(\S+) CPU_IDs=.* GRES=(.*)", shown)
        for node in expand(nodes)
    }
    names = expand(os.environ["SLURM_JOB_NODELIST"])
    return {name: (count, gpus.get(name, 0)) for name, count in zip(names, cpus, strict=True)}


def _share() -> dict[str, int]:
    """What the job has of this node. Left to itself, Ray would count all of the node."""
    cpus = int(os.environ["SLURM_CPUS_ON_NODE"])
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    megabytes = megabytes or cpus * int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    gpus = os.environ.get("SLURM_GPUS_ON_NODE")
    known = {"num_cpus": cpus, "num_gpus": gpus and int(gpus), "memory": megabytes * 2**20}
    return {name: amount for name, amount in known.items() if amount}


def _address_of(node: str) -> str:
    found = re.search(r"NodeAddr=(\S+)", slurm("scontrol", "show", "node", node))
    return found[1] if found else node


def _own_address_towards(host: str) -> str:
    """A node's own name often stands for loopback. Nothing is sent."""
    family, *_, address = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])


def _join(head: str) -> None:
    """Until the driver closes this process's input, as it also does by dying."""
    from simtune.engine.ray_node import ray_node

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ip = _own_address_towards(head.rpartition(":")[0].strip("[]"))
    with (
        contextlib.suppress(KeyboardInterrupt),
        ray_node(gcs_address=head, node_ip_address=ip, **_share()),
    ):
        sys.stdin.read()


if __name__ == "__main__":
    _join(sys.argv[1])
