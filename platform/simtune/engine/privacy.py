"""Settings under which a Ray reports nothing, and takes work from nobody else."""

import contextlib
import ipaddress
import secrets
from collections.abc import Iterator
from pathlib import Path

from simtune.engine.process import environment

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what binds Ray to loopback
}
NO_CLOUD = "ray_bootstrap_config.yaml"
_TESTED = "2.61"


@contextlib.contextmanager
def private_ray(loopback: bool = True) -> Iterator[None]:
    """For a Ray that is started within. Other nodes get the settings through the environment."""
    import ray

    with contextlib.ExitStack() as stack:
        try:
            lacking = _make_private(stack, loopback)
        except (AttributeError, ImportError, OSError, TypeError) as error:
            lacking = f"its privacy settings ({error})"
        if lacking:
            raise PermissionError(
                f"Ray {ray.__version__} was not started, since simtune cannot apply {lacking} to "
                f"it; install ray=={_TESTED}.*, or run with --no-ray"
            )
        yield


def _make_private(stack: contextlib.ExitStack, loopback: bool) -> str | None:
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
    own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    own |= {} if loopback else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    stack.enter_context(environment(PRIVATE | own))
    read_variables()
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = not loopback

    # What the head does in its own process can only be told from its code.
    head = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    applied = {
        "a token": is_token_auth_enabled()
        and token in str(AuthenticationTokenLoader.instance().get_token_for_http_header()),
        "a loopback address": not loopback
        or ipaddress.ip_address(services.get_node_ip_address()).is_loopback,
        "the ban on usage reports": not usage_lib.usage_stats_enabled(),
        "the ban on cloud metadata requests": f"~/{NO_CLOUD}" in head.read_text("utf-8"),
    }
    return next((setting for setting, holds in applied.items() if not holds), None)
