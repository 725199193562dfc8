"""Which sampler finds a good trial soonest, and whether divergence or pruning fools a search.

`kd-table.json` holds the validation BLEU of 112 real trainings, on a grid of KD-SiMT's two λs and
its layers. Between them, BLEU is interpolated in the logarithms of the λs. To make it anew:

    simtune run benchmarks/kd-table.yaml && python benchmarks/samplers.py --collect

The studies are the product's own, and are told their scores without a store.
"""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

import simtune
from simtune.recipe import Evaluate, Graph, Metric, Row, Settings, Stage
from simtune.search.layout import Layout
from simtune.search.points import Params
from simtune.search.study import Study, Trial
from simtune.store.attempts import Point
from simtune.sweep.load import Sweep

TABLE = Path(__file__).with_name("kd-table.json")
SAMPLERS, TRIALS, NEAR, STEPS = ("random", "tpe", "gp"), 30, 0.2, 9
Scores = dict[str, float] | None


class Config(Settings):
    x: float = 1
    y: float = 1
    layers: tuple[str, ...] = ()


class Told:
    """A recipe that is never built."""

    settings, evaluate, latency_keys = Config, Evaluate, frozenset[str]()
    metrics = {"quality": Metric("Quality", "max"), "lag": Metric("Lag", "min")}  # noqa: RUF012

    def graph(self, settings: Config, seed: int, evaluate: Evaluate, final: bool) -> Graph:
        model = Stage("training", 1, "samplers:Told", settings.model_dump())
        return Graph(model, (Row("valid", None, (model,)),))


def search(
    section: dict[str, Any], seed: int, score: Callable[[Params], Scores]
) -> Iterator[Trial]:
    """Each trial as it ends. A training's quality grows evenly to its score; None diverges."""
    modules = {"py_modules": [__file__]}
    content = {"trainable": "samplers:Told", "config": {}, "runtime_env": modules}
    sweep = Sweep(content | {"search": {"trials": TRIALS} | section}, read_files=False)
    study = Study(Layout(sweep).studies[0], sweep, seed, lambda record: None)
    while study.asking and (trial := study.ask(None)):
        if (scores := score(trial.params)) is None:
            study.tell(trial, "diverged", {})
        else:
            curve = [_point(step, scores) for step in range(1, STEPS + 1)]
            pruned = "pruner" in section and study.should_prune(trial, curve.copy, True, [])
            study.tell(trial, "pruned" if pruned else "done", scores)
        yield trial


def _point(step: int, scores: dict[str, float]) -> Point:
    seen = {"valid/quality": scores["quality"] * step / STEPS, "valid/lag": scores["lag"]}
    return Point(step=step, total=STEPS, time=0, metrics=seen)


def on_the_table(seeds: int) -> None:
    table = json.loads(TABLE.read_text())
    axes = np.log(table["hrd_weight"]), np.log(table["opd_weight"])
    surfaces = {
        layers: RegularGridInterpolator(axes, bleu, bounds_error=False, fill_value=None)
        for layers, bleu in table["bleu"].items()
    }
    scores = np.ravel(list(table["bleu"].values()))
    space = {
        key: {"low": table[name][0], "high": table[name][-1], "log": True}
        for key, name in (("x", "hrd_weight"), ("y", "opd_weight"))
    } | {"layers": {"subset": ["lower", "middle", "top"]}}

    def score(params: Params) -> Scores:
        at = [math.log(params["x"]), math.log(params["y"])]
        return {"quality": float(surfaces[" ".join(params["layers"])](at)[0]), "lag": 0}

    best = scores.max()
    print(
        f"BLEU from {scores.min():.2f} to {best:.2f}; {(scores >= best - NEAR).sum()} near the best"
    )
    print(f"sampler  median trials  within {NEAR} by 10 / 20 / 30  shortfall at 10 / 20 / 30 ± SE")
    for sampler in SAMPLERS:
        runs = (search({"sampler": sampler, "space": space}, seed, score) for seed in range(seeds))
        found = [[trial.scores["quality"] for trial in run] for run in runs]
        gaps = best - np.maximum.accumulate(found, axis=1)
        median = statistics.median(1 + (gaps > NEAR).sum(axis=1))
        shares = " / ".join(f"{(gaps[:, n - 1] <= NEAR).mean():4.0%}" for n in (10, 20, 30))
        means = " / ".join(f"{gaps[:, n - 1].mean():.2f}" for n in (10, 20, 30))
        error = gaps[:, 19].std(ddof=1) / math.sqrt(seeds)
        needed = f"over {TRIALS}" if median > TRIALS else f"{median:g}"
        print(f"{sampler:8} {needed:>13}  {shares:>26}  {means} ± {error:.2f}", flush=True)


def beside_divergence() -> None:
    """Quality rises with x, up to where the last third of the range diverges."""

    def score(params: Params) -> Scores:
        return None if params["x"] > 2 else {"quality": 30 + params["x"], "lag": 0}

    print("\nsampler  diverged after the tenth trial  best x, of 2 (over ten seeds)")
    for sampler in SAMPLERS:
        section = {"sampler": sampler, "space": {"x": {"low": 0, "high": 3}}}
        runs = [list(search(section, seed, score)) for seed in range(10)]
        share = statistics.fmean(t.outcome == "diverged" for run in runs for t in run[10:])
        best = statistics.fmean(max(t.params["x"] for t in run if t.feasible) for run in runs)
        print(f"{sampler:8} {share:30.0%} {best:13.2f}", flush=True)


def pruned_under_a_bound() -> None:
    """Quality and lag both rise with x, from 0 to 10, and lag may be 3 at most."""
    print("\nsampler  pruner              pruned  winner's lag, least and mean (over ten seeds)")
    for sampler in SAMPLERS[1:]:
        for pruner in ("median", "successive_halving"):
            section = {"sampler": sampler, "pruner": pruner, "constraints": {"lag": {"max": 3}}}
            section["space"] = {"x": {"low": 0, "high": 10}}
            runs = [
                list(search(section, seed, lambda p: {"quality": 30 + p["x"], "lag": p["x"]}))
                for seed in range(10)
            ]
            share = statistics.fmean(t.outcome == "pruned" for run in runs for t in run)
            lags = [max((t.params["x"] for t in run if t.feasible), default=0) for run in runs]
            print(f"{sampler:8} {pruner:19} {share:6.0%} {min(lags):6.2f} {np.mean(lags):6.2f}")


def collect() -> None:
    trials = simtune.results("kd-table", trials=True)
    found = {
        (" ".join(p["kd.layers"]), p["kd.hrd_weight"], p["kd.opd_weight"]): round(bleu, 2)
        for p, bleu in zip(trials.params, trials.bleu, strict=True)
    }
    layers, hrd, opd = (sorted(set(part)) for part in zip(*found, strict=True))
    bleu = {own: [[found[own, x, y] for y in opd] for x in hrd] for own in layers}
    TABLE.write_text(json.dumps({"hrd_weight": hrd, "opd_weight": opd, "bleu": bleu}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--collect", action="store_true")
    options = parser.parse_args()
    if options.collect:
        collect()
    else:
        beside_divergence()
        pruned_under_a_bound()
        on_the_table(options.seeds)


if __name__ == "__main__":
    main()
