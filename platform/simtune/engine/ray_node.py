"""Start a node of Ray that does only what a sweep needs, and leave none of its processes behind.

Import this only when a node is wanted, since it loads Ray.
"""

import contextlib
import logging
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from ray._private import utils
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.exceptions import RayError

from simtune.engine.privacy import NO_CLOUD
from simtune.engine.process import environment, signals_held

_TRIES = 5
_MARK = "SIMTUNE_RAY_NODE"
_SETTINGS = {
    "SPT_NOENV": "1",  # or a process's title would overwrite its mark
    "RAY_worker_niceness": "0",  # or any other load on the machine starves the workers
    "RAY_gcs_server_port_wait_time_s": "120",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}
_LEAN: dict[str, Any] = {
    "object_store_memory": 100 * 2**20,  # results go through the store, and not through Ray
    "no_monitor": True,
    "include_log_monitor": False,
    "include_dashboard": False,
    # A minimal agent never opens this. Given none, the node waits for the agent to choose one,
    # and gives up after 15 seconds, which is too soon on a busy machine.
    "dashboard_agent_listen_port": 52365,
}


class _Node(Node):
    def __init__(self, params: RayParams, home: str) -> None:
        self._home, head = home, params.gcs_address is None
        super().__init__(params, head=head, shutdown_at_exit=False, ray_init_cluster=head)

    def start_api_server(self, **options: Any) -> None:
        """It serves the dashboard, Ray Jobs and usage reports."""

    def start_head_processes(self) -> None:
        """Should that server start anyway, this keeps it from asking cloud metadata addresses."""
        Path(self._home, NO_CLOUD).write_text("provider: {type: local}\n")
        with environment({"HOME": self._home, "PYTHONUSERBASE": site.getuserbase()}):
            super().start_head_processes()  # type: ignore[no-untyped-call]

    def start_raylet(self, *arguments: Any, **options: Any) -> None:
        """With the packages for Ray Jobs installed, the node's agent would serve Ray Jobs."""
        with contextlib.ExitStack() as stack:
            if hasattr(utils, check := "get_dashboard_dependency_error"):
                stack.callback(setattr, utils, check, getattr(utils, check))
                setattr(utils, check, lambda: ImportError("not wanted"))
            super().start_raylet(*arguments, **options)


@contextlib.contextmanager
def ray_node(**params: Any) -> Iterator[Node]:
    """A head, or with `gcs_address` a node that joins one. `params` are those of `ray start`."""
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    for tries_left in reversed(range(_TRIES)):
        mark = secrets.token_hex(16)
        with tempfile.TemporaryDirectory(prefix="simtune-") as home, _ending_marked(mark):
            try:
                with (
                    signals_held(),
                    environment(_SETTINGS | {_MARK: mark}),
                    warnings.catch_warnings(action="ignore"),
                ):
                    node = _Node(RayParams(**_LEAN | params), home)
            except Exception as error:
                if not _may_pass(error):
                    raise
                if tries_left:
                    continue
                raise TimeoutError(
                    f"Ray did not start in {_TRIES} tries, as happens on an overloaded machine "
                    f"({str(error).strip()[:200]}); run the sweep again, or with --no-ray"
                ) from error
            yield node
            return


def _may_pass(error: Exception) -> bool:
    """A process that was slow or has died, as against a wrong setting or a full disk.

    For a node that does not come up, Ray raises `Exception` itself.
    """
    passing = (TimeoutError, ConnectionError, RuntimeError, RayError)
    return type(error) is Exception or isinstance(error, passing)


@contextlib.contextmanager
def _ending_marked(mark: str) -> Iterator[None]:
    """Ray knows only its own children, and the agents of a node that has died are nobody's."""
    try:
        yield
    finally:
        with signals_held():
            while found := [p for p in psutil.process_iter() if _mark_of(p) == mark]:
                for process in found:
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                # An orphan stays a zombie for as long as nobody collects it.
                psutil.wait_procs(found, timeout=0.1)


def _mark_of(process: psutil.Process) -> object:
    try:
        return process.environ().get(_MARK)
    except (psutil.Error, OSError):
        return None
