"""A sweep of 2,000 trivial trials against one of 200, with Ray, Optuna's TPE and MLflow.

Each runs through `simtune run` in a fresh store. CPU time is that of the driver and of MLflow's
writer, which are where a cost that grows with the sweep would arise.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simtune.recipe import Evaluate, Graph, Metric, Progress, Row, Settings, Stage, Workspace

MOST_RATIO = 12


class Point(Settings):
    x: float = 0


class Parabola:
    settings, evaluate = Point, Evaluate
    metrics: Mapping[str, Metric] = {"error": Metric("Error", "min")}
    latency_keys = frozenset[str]()

    def graph(self, settings: Point, seed: int, evaluate: Evaluate, final: bool) -> Graph:
        model = Stage("training", 1, "trials:train", {"x": settings.x}, training=True)
        return Graph(model, (Row("valid", None, (model,)),))


def train(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    yield Progress(metrics={"error": (settings["x"] - 0.3) ** 2})


def timed(*arguments: object) -> tuple[float, float, str]:
    """Seconds, CPU seconds, and the output."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    command = [sys.executable, "-m", "simtune", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or "warning" in done.stderr:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.monotonic() - began, cpu, done.stdout


def measure(trials: int, sampler: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home:
        sweep = {
            "trainable": "trials:Parabola",
            "config": {},
            "search": {"trials": trials, "sampler": sampler, "space": {"x": {"low": 0, "high": 1}}},
            "resources": {"parallel": 1},
            "runtime_env": {"py_modules": [__file__]},
        }
        Path(home, "many.yaml").write_text(json.dumps(sweep))
        seconds, cpu, _ = timed("run", Path(home, "many.yaml"), "--home", home)
        answer, answer_cpu, rows = timed("results", "many", "--trials", "--json", "--home", home)
    print(
        f"{len(json.loads(rows)):>5} trials: {seconds:.0f} s, {cpu:.0f} CPU s; "
        f"`results --trials` {answer:.1f} s, {answer_cpu:.1f} CPU s",
        flush=True,
    )
    return seconds, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--sampler", default="tpe")
    options = parser.parse_args()
    small, large = (measure(n, options.sampler) for n in (options.trials // 10, options.trials))
    ratios = f"{large[0] / small[0]:.1f}, and in CPU time {large[1] / small[1]:.1f}"
    print(f"ratio {ratios} (target: {MOST_RATIO} at most)")


if __name__ == "__main__":
    main()
