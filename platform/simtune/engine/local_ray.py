"""Start a Ray that talks to this machine only, and stop it again."""

import contextlib
import ipaddress
import logging
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.engine.cluster import without_hidden_files
from simtune.engine.process import environment, signals_held

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what binds Ray to loopback
}
_TESTED, _NO_CLOUD = "2.61", "ray_bootstrap_config.yaml"
_OBJECT_STORE_BYTES = 100 * 2**20  # results go through the store, so Ray's holds next to nothing


@contextlib.contextmanager
def local_ray(runtime_env: Mapping[str, Any]) -> Iterator[None]:
    import ray
    from ray._private import utils

    with contextlib.ExitStack() as stack:
        try:
            lacking = _make_private(stack)
        except (AttributeError, ImportError, OSError, TypeError) as error:
            lacking = f"its privacy settings ({error})"
        if lacking:
            raise PermissionError(
                f"Ray {ray.__version__} was not started, since simtune cannot apply {lacking} to "
                f"it; install ray=={_TESTED}.*, or run with --no-ray"
            )

        # With the packages for Ray Jobs installed, the node's agent loads them all. Nothing here
        # needs them, and on a busy machine they take longer than Ray lets a node take to start.
        if hasattr(utils, check := "get_dashboard_dependency_error"):
            stack.callback(setattr, utils, check, getattr(utils, check))
            setattr(utils, check, lambda: ImportError("not wanted"))

        # A head node asks the cloud metadata addresses where it is, unless its home has this file.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="simtune-"))
        Path(home, _NO_CLOUD).write_text("provider: {type: local}\n")
        # Workers get the user's home back, with its caches and credentials.
        variables = {"HOME": str(Path.home()), **runtime_env.get("env_vars", {})}
        elsewhere = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        stack.callback(ray.shutdown)
        with signals_held(), environment(elsewhere), warnings.catch_warnings(action="ignore"):
            try:
                ray.init(
                    address="local",
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    runtime_env=without_hidden_files(runtime_env) | {"env_vars": variables},
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                )
            except Exception as error:  # Ray raises this very class
                if "timed out" not in str(error).lower():
                    raise
                raise TimeoutError(
                    "Ray did not start in time, as happens on an overloaded machine; run the "
                    "sweep again, or with --no-ray"
                ) from error
        yield


def _make_private(stack: contextlib.ExitStack) -> str | None:
    """Few of these settings are public, so Ray is asked about each. Returns one that it ignores."""
    import ray
    from ray._common.usage import usage_lib
    from ray._private import ray_constants, services
    from ray._private.authentication.authentication_utils import is_token_auth_enabled
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    def read_variables() -> None:
        """Ray keeps what they were when it was imported."""
        ray._config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

    token = secrets.token_hex(32)
    read_variables()
    stack.callback(read_variables)
    stack.enter_context(environment(PRIVATE | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}))
    read_variables()
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False

    # What the head does in its own process can only be told from its code.
    head = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    applied = {
        "a token": is_token_auth_enabled()
        and token in str(AuthenticationTokenLoader.instance().get_token_for_http_header()),
        "a loopback address": ipaddress.ip_address(services.get_node_ip_address()).is_loopback,
        "the ban on usage reports": not usage_lib.usage_stats_enabled(),
        "the ban on cloud metadata requests": f"~/{_NO_CLOUD}" in head.read_text("utf-8"),
    }
    return next((setting for setting, holds in applied.items() if not holds), None)
