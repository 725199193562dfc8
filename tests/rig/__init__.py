"""Real servers, Ray nodes and faults, for `tests/cluster`. Use it through `tests/rig/isolated`."""

import os
import time

PATIENCE = 900


def require_isolation():
    if not os.environ.get("SIMTUNE_TEST_ISOLATED"):
        raise SystemExit("run this through tests/rig/isolated, as `make test-cluster` does")


def wait_until(condition, pause=0.5, log=str):
    """Returns the condition's first true value. `log` gives what may explain a wait in vain."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{log()}"
        time.sleep(pause)
    return value
