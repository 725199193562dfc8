"""Start a Ray that talks to this machine only, and stop it again."""

import contextlib
import logging
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.engine.process import environment, signals_held

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what binds Ray to loopback
}
_OBJECT_STORE_BYTES = 100 * 2**20  # results go through the store, so Ray's holds next to nothing


@contextlib.contextmanager
def local_ray(runtime_env: Mapping[str, Any]) -> Iterator[None]:
    import ray
    from ray._private import ray_constants, utils
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with contextlib.ExitStack() as stack:
        stack.enter_context(environment(PRIVATE | token))
        # Ray reads that variable when it is imported, and the token when it first needs one.
        stack.callback(
            setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER
        )
        ray_constants.ENABLE_RAY_CLUSTER = False
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)

        # With the packages for Ray Jobs installed, the node's agent loads them all. Nothing here
        # needs them, and on a busy machine they take longer than Ray lets a node take to start.
        check = "get_dashboard_dependency_error"
        stack.callback(setattr, utils, check, getattr(utils, check))
        setattr(utils, check, lambda: ImportError("not wanted"))

        # A head node asks the cloud metadata addresses where it is, unless its home has this file.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="simtune-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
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
                    runtime_env={**runtime_env, "env_vars": variables},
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
