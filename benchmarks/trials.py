"""A sweep of 2,000 trivial trials against one of 200, with Ray, Optuna's TPE and MLflow.

Each runs through `simtune run` in a fresh store. CPU time is that of the driver and of MLflow's
writer, which are where a cost that grows with the sweep would arise.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from common import timed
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


def measure(trials: int, sampler: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home:
        sweep = {
            "trainable": "trials:Parabola",
            "config": {},
            "search": {"trials": trials, "sampler": sampler, "space": {"x": {"low": 0, "high": 1}}},
            "resources": {"parallel": 1},
            "runtime_env": {"py_modules": [__file__, str(Path(__file__).with_name("common.py"))]},
        }
        Path(home, "many.yaml").write_text(json.dumps(sweep))
        run = timed("-m", "simtune", "run", Path(home, "many.yaml"), "--home", home)
        answer = timed("-m", "simtune", "results", "many", "--trials", "--json", "--home", home)
    count = len(json.loads(answer.output))
    print(
        f"{count:>5} trials: {run.seconds:.0f} s, {run.cpu_seconds:.0f} CPU s; "
        f"`results --trials` {answer.seconds:.1f} s, {answer.cpu_seconds:.1f} CPU s",
        flush=True,
    )
    return run.seconds, run.cpu_seconds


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
