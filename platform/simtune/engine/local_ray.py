"""Start a Ray of the run's own, join it, and stop it again."""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from simtune.engine.cluster import without_hidden_files
from simtune.engine.privacy import private_ray
from simtune.engine.process import signals_held


@contextlib.contextmanager
def local_ray(runtime_env: Mapping[str, Any], ip: str | None = None, **has: Any) -> Iterator[str]:
    """It talks to this machine only, unless it is given an `ip` for other nodes to join it at.

    `has` replaces what Ray would find on this machine, such as `num_cpus`. Gives its address.
    """
    import ray

    # A worker with any runtime_env at all takes twice as long to start.
    asked = {key: value for key, value in runtime_env.items() if value}
    with private_ray(loopback=ip is None), contextlib.ExitStack() as stack:
        from simtune.engine.ray_node import ray_node

        node = stack.enter_context(ray_node(node_ip_address=ip, **has))
        stack.callback(ray.shutdown)
        with signals_held(), warnings.catch_warnings(action="ignore"):
            ray.init(
                address=node.gcs_address,
                _node_ip_address=node.node_ip_address,
                runtime_env=without_hidden_files(asked) if asked else None,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
            )
        yield node.gcs_address
