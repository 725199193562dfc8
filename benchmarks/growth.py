"""How `plan`, `results`, `report` and `sync` grow with ten times the size along each axis.

The base sweep has 12 cells, 3 latencies, 2 test sets of 1,000 sentences and 2 seeds. Each command
runs in a process of its own, once on a minimal sweep to load its code and then on the one that is
measured. What it takes on the minimal sweep is start-up, and is subtracted. No ratio may exceed 12.
The column `whole` is the ratio of peak memory with the start-up left in.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simtune.recipe import (
    Evaluate,
    Graph,
    Metric,
    Progress,
    Row,
    Settings,
    Stage,
    Workspace,
    write_scores,
)

BASE = {"cells": 12, "latencies": 3, "tests": 2, "seeds": 2}
MINIMAL = {"cells": 2, "latencies": 2, "tests": 1, "seeds": 1}
COMMANDS = ("plan", "results", "report", "sync")
SENTENCES, TARGET = 1000, 12
LEAST_MB = 5
"""Peak memory varies by about this much between runs, so no smaller amount divides another."""
METRICS = {
    "bleu": Metric("Quality", "max", role="quality"),
    "al": Metric("Lag", "min", latency=True),
    "hr": Metric("Errors", "min", role="hallucination"),
}


class Config(Settings):
    x: int = 0
    gain: float = 0
    latencies: int = 1
    tests: int = 1


class Trivial:
    settings, evaluate, metrics = Config, Evaluate, METRICS
    latency_keys: frozenset[str] = frozenset()

    def graph(self, settings: Config, seed: int, evaluate: Evaluate, final: bool) -> Graph:
        values = {"x": settings.x, "gain": settings.gain, "seed": seed}
        model = Stage("training", 1, "growth:train", values, training=True)
        rows = []
        for test in range(settings.tests):
            for latency in range(1, settings.latencies + 1):
                own = {"test": test, "latency": latency}
                scores = Stage("scoring", 1, "growth:score", own, {"model": model})
                rows.append(Row(f"test-{test}", latency, (scores,)))
        return Graph(model, tuple(rows))


def train(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    (workspace.out / "model.json").write_text(json.dumps(dict(settings)))
    yield Progress(1, 1, {"train/loss": 1.0})


def score(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model = json.loads((workspace.inputs["model"] / "model.json").read_text())
    rng, latency = (
        np.random.default_rng([*map(int, model.values()), *settings.values()]),
        settings["latency"],
    )
    means = {"bleu": 30 + model["gain"] + latency, "al": latency, "hr": 40 - latency}
    statistics = {
        name: np.column_stack([rng.normal(mean, 1, SENTENCES), np.ones(SENTENCES)])
        for name, mean in means.items()
    }
    yield Progress(metrics=write_scores(workspace.out, statistics, METRICS))


def build(folder: Path, size: Mapping[str, int]) -> None:
    """A finished sweep in a store of its own, of which MLflow has nothing yet."""
    from common import run_here

    sweep = {
        "name": "growth",
        "trainable": "growth:Trivial",
        "config": {"latencies": size["latencies"], "tests": size["tests"]},
        "grid": {"x": list(range(size["cells"] // 2))},
        "variants": {"base": {}, "new": {"gain": 1}},
        "seeds": list(range(1, size["seeds"] + 1)),
        "evaluate": {"metrics": list(METRICS)},
    }
    folder.mkdir()
    (folder / "growth.yaml").write_text(json.dumps(sweep))
    run_here(folder / "growth.yaml", folder / "home")


def call(command: str, folder: Path) -> tuple[float, float]:
    """The CPU seconds of this call, and the peak MB so far. Both include child processes."""
    from simtune.cli.main import create_app

    def used() -> list[resource.struct_rusage]:
        return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]

    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        words = {
            "plan": [str(folder / "growth.yaml")],
            "results": ["growth"],
            "report": ["growth", "--output", f"{out}/page.html", "--paper", out, "--no-mlflow"],
            "sync": ["growth", "--uri", f"sqlite:///{out}/mlflow.db"],
        }[command]
        app, before = create_app(), used()
        with contextlib.chdir(out):
            if app([command, *words, "--home", str(folder / "home")], standalone_mode=False):
                sys.exit(f"{command} failed")
        after = used()
    began, ended = (sum(u.ru_utime + u.ru_stime for u in each) for each in (before, after))
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return ended - began, max(each.ru_maxrss for each in after) / unit


def main() -> None:
    from common import timed

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--axes", nargs="+", choices=list(BASE), default=list(BASE))
    parser.add_argument("--keep", type=Path, help="Keep the stores in this folder, and reuse them.")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        step, folder = options.child[0], Path(options.child[1])
        if step in COMMANDS:
            call(step, folder.with_name("minimal"))
            print(json.dumps(call(step, folder)))
        else:
            build(folder, json.loads(step))
        return
    os.environ["OMP_NUM_THREADS"] = "1"  # threads that wait by spinning would count as work
    sizes = {"minimal": MINIMAL, "base": BASE}
    sizes |= {axis: BASE | {axis: 10 * BASE[axis]} for axis in options.axes}
    with tempfile.TemporaryDirectory() as scratch:
        root, worst = (options.keep or Path(scratch)).resolve(), 0.0
        root.mkdir(exist_ok=True)
        # A child's peak memory starts at its parent's, so this process builds nothing itself.
        for name, size in sizes.items():
            if not (root / name).exists():
                timed(__file__, "--child", json.dumps(size), root / name)
        print("command  10 times the   base s  large s  ratio  base MB  large MB  ratio  whole")
        for command in options.commands:
            start, *found = (
                np.array(json.loads(timed(__file__, "--child", command, root / name).output))
                for name in sizes
            )
            (seconds, mb), *large = (each - start for each in found)
            for axis, (more_seconds, more_mb) in zip(options.axes, large, strict=True):
                ratios = more_seconds / seconds, more_mb / max(mb, LEAST_MB)
                worst = max(worst, *ratios)
                print(
                    f"{command:8} {axis:12} {seconds:8.2f} {more_seconds:8.2f} {ratios[0]:6.1f} "
                    f"{mb:8.0f} {more_mb:9.0f} {ratios[1]:6.1f} "
                    f"{(start[1] + more_mb) / (start[1] + mb):6.1f}",
                    flush=True,
                )
    print(f"Largest ratio: {worst:.1f} (target: {TARGET})")
    sys.exit(int(worst > TARGET))


if __name__ == "__main__":
    main()
