"""Attach to a running Ray, and check that its nodes can do a sweep's work."""

import contextlib
import json
import logging
import os
import secrets
import socket
import sys
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any

from simtune.credentials import redact
from simtune.engine.failures import not_shared
from simtune.engine.process import environment, signals_held
from simtune.engine.room import Room
from simtune.errors import InputError, StoreError
from simtune.store.provenance import code_version
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.sweep.resources import Need

GIB = 2**30
ALLOCATION = "this Slurm job"
"""In place of the address of a running Ray."""
TOKEN_REMEDY = "copy the head's ~/.ray/auth_token to this machine, or set RAY_AUTH_TOKEN"
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_PROBE_SECONDS = 1200  # a node may first have to install the sweep's `pip` packages


def in_ray_job() -> bool:
    return _JOB in os.environ


def default_address() -> str | None:
    """Ray sets this for a job. A URL there is meant for `ray job`, not for a driver."""
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") or address.startswith("http") else address


def check_address(address: str) -> None:
    """Ray would keep trying a wrong one for minutes."""
    if "://" in address:
        raise InputError(
            "--address: `run` takes auto or the head's HOST:6379, on a node of the cluster; from "
            "elsewhere, use `simtune submit --address http://HOST:8265`"
        )
    if address not in ("auto", ALLOCATION):
        try:
            parts = urllib.parse.urlsplit(f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("no port")
            socket.create_connection((parts.hostname, parts.port), timeout=30).close()
        except (OSError, ValueError) as error:
            raise InputError(
                f"--address {address}: no Ray head answers ({error}); give the HOST:PORT that "
                "`ray start --head` printed"
            ) from None


def check_runtime(runtime_env: Mapping[str, Any]) -> None:
    """Ray's own message would show the values, which may be credentials."""
    from ray.runtime_env import RuntimeEnv

    taken: dict[str, Any] = {}
    for key in runtime_env.keys() - {"py_modules"}:
        taken[key] = runtime_env[key]
        try:
            RuntimeEnv(**taken)
        except (TypeError, ValueError):
            raise InputError(
                f"runtime_env.{key}: Ray refuses this; write it as Ray's documentation does, and "
                "give only one of pip, uv and conda"
            ) from None


def without_hidden_files(runtime_env: Mapping[str, Any]) -> dict[str, Any]:
    """Ray copies all of `py_modules` to where others can read it, and would take `.env` along."""
    # To Ray the module's own folder is ".", which a plain ".*" would leave out too.
    return {**runtime_env, "excludes": [*(runtime_env.get("excludes") or []), ".?*"]}


@contextlib.contextmanager
def attached_ray(address: str, runtime_env: Mapping[str, Any]) -> Iterator[None]:
    import ray

    # Within a Ray job, the sweep's runtime_env is added to the job's own.
    of_job = json.loads(os.environ.get(_JOB, "{}")).get("runtime_env", {})
    modules = [*runtime_env.get("py_modules", []), *of_job.get("py_modules", [])]
    runtime_env = without_hidden_files(runtime_env)
    try:
        try:
            with signals_held(), environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
                ray.init(
                    address=address,
                    runtime_env={**runtime_env, **({"py_modules": modules} if modules else {})},
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                )
        except ray.exceptions.AuthenticationError:
            raise InputError(f"the Ray at {address} wants its token; {TOKEN_REMEDY}") from None
        except (ConnectionError, RuntimeError) as error:
            raise InputError(
                f"cannot join the Ray at {address} ({redact(str(error))}); start one with "
                "`ray start --head`, and run this on one of its nodes"
            ) from None
        yield
    finally:
        ray.shutdown()


def _alive() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def live_nodes() -> dict[str, Need]:
    """What each has, by its id."""
    found = {node["NodeID"]: node["Resources"] for node in _alive()}
    return {
        node: Need(has.get("CPU", 0), has.get("GPU", 0), has.get("memory", 0) / GIB)
        for node, has in found.items()
    }


def count_room(sweep: Sweep) -> Room:
    return Room(live_nodes(), sweep.training_need, sweep.file.resources.parallel)


def check_resources(sweep: Sweep, may_grow: bool) -> str | None:
    """Ray would wait for ever for a node that is large enough. Returns a warning, if any."""
    resources, nodes = sweep.file.resources, list(live_nodes().values())
    if sys.platform == "darwin" and not may_grow:  # Ray counts Apple's GPU as one
        nodes = [node._replace(gpu=0) for node in nodes]
    kinds = {resources.of(stage): stage.kind for stage in sweep.stages}
    need = next((need for need in kinds if not any(node.holds(need) for node in nodes)), None)
    if need is None:
        return None
    memory = " and {memory:.1f} GiB for stages" if need.memory else ""
    shapes = {f"{{cpu:g}} CPUs and {{gpu:g}} GPUs{memory}".format(**n._asdict()) for n in nodes}
    found = f"Ray finds only nodes with {', or '.join(sorted(shapes))}"
    if may_grow and resources.parallel:
        return f"{found}, so the sweep waits for a larger one to join"
    short = (
        name for name in Need._fields if all(getattr(n, name) < getattr(need, name) for n in nodes)
    )
    lacking = next(short, "gpu" if need.gpu else "memory")
    own = getattr(resources.kinds.get(kinds[need]), lacking, None) is not None
    node = sweep.root.nearest(["resources", *([kinds[need]] if own else []), lacking])[0]
    if lacking == "gpu" and sys.platform == "darwin" and not may_grow:
        raise node.error(
            "simtune uses only NVIDIA's GPUs, and not the one in a Mac; set this to 0, or submit "
            "the sweep to a cluster"
        )
    growth = ", or set resources.parallel to wait for an autoscaler" if may_grow else ""
    raise node.error(f"{found}; lower what one {kinds[need]} stage asks for{growth}")


def check_nodes(sweep: Sweep, store: Store) -> None:
    """Each node that a stage fits on must have this simtune, and read and write this store."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    word, folder = secrets.token_hex(8), store.sweep(sweep.name).path / "probe"
    store.storage.write(folder / word, word.encode())
    room = count_room(sweep)
    needs = {room.request(sweep.file.resources.of(stage)) for stage in sweep.stages}
    probe = ray.remote(num_cpus=0, max_calls=1)(_probe)
    asked = {
        f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})": probe.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(store.address, sweep.name, word, code_version())
        for node in _alive()
        if any(room.nodes.get(node["NodeID"], Need()).holds(need) for need in needs)
    }
    problems = []
    for node, answer in asked.items():
        try:
            problem = ray.get(answer, timeout=_PROBE_SECONDS)
        except (ray.exceptions.TaskUnschedulableError, ray.exceptions.WorkerCrashedError):
            continue  # it has just died, which a sweep must survive at any time
        except ray.exceptions.RayError as error:
            said = redact(str(error)).strip().rpartition("\n")[2][:300]
            problem = f"cannot run simtune ({said}); install it there, and check runtime_env"
        problems += [f"node {node} {problem}"] if problem else []
    store.storage.remove(folder)
    if problems:
        raise InputError("\n".join(problems))


def _probe(home: str, sweep: str, word: str, code: str) -> str | None:
    if code_version() != code:
        return f"has simtune {code_version()}, and the driver has {code}; install the same on both"
    try:
        store = Store(home)
        folder = store.sweep(sweep).path / "probe"
        if store.storage.read(folder / word) is None:
            return not_shared(home)
        store.storage.write(folder / secrets.token_hex(8), b"")
    except (InputError, StoreError, OSError) as error:
        return f"cannot use the store: {error}"
    return None
