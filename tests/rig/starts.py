"""Start simtune's own Ray again and again beside busy processes, and look for what it leaves.

    tests/rig/isolated python -m rig.starts --starts 20 --busy 16

Each start is a new process that runs one task on its Ray. The namespace holds no other processes,
so whatever is there afterwards was left behind.
"""

import argparse
import os
import subprocess
import sys
import time

import psutil

from rig import PATIENCE, require_isolation

START = """
import ray
from simtune.engine.local_ray import local_ray

with local_ray({}):
    assert ray.get(ray.remote(lambda: 6 * 7).remote()) == 42
"""


def living():
    return {p for p in psutil.process_iter(["status"]) if p.info["status"] != psutil.STATUS_ZOMBIE}


def main(starts, busy):
    require_isolation()
    # The rig makes Ray more patient, which a user's machine does not.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
    try:
        before = living()
        for number in range(1, starts + 1):
            began = time.monotonic()
            subprocess.run(
                [sys.executable, "-c", START], env=variables, check=True, timeout=PATIENCE
            )
            left = [process.cmdline() for process in living() - before]
            assert not left, left
            print(f"start {number}: {time.monotonic() - began:.0f} s, nothing left", flush=True)
    finally:
        for process in spinning:
            process.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--busy", type=int, default=16)
    main(**vars(parser.parse_args()))
