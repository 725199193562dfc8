"""The script that a researcher might write in place of a sweep: `study_script.py SWEEP FOLDER`.

It puts Ray Tune, `OptunaSearch`, ASHA and the MLflow callback around simtune's own stages. It
prepares the data once, reuses actors and keeps both cores busy within each Tuner. There is one
Tuner for each variant's search, and one for all final models. As in simtune, the search has a
seed that no final model has.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from common import Builder, graph_of
from simtune._shared import load_object
from simtune.engine.local_ray import local_ray
from simtune.recipe import Stage
from simtune.store.files import digest
from simtune.sweep.seeds import Seeds


class Account:
    """Writes down what a trial's CPU seconds go into, for `study.py`. It changes no work."""

    def __init__(self, folder: Path) -> None:
        self._file, self._clock = folder / "spent.jsonl", time.process_time()
        self._passes: list[float] = []

    def timing_passes(self) -> contextlib.AbstractContextManager[Any]:
        from simtune_trainables.kd_simt.teacher import offline_pass

        def timed(*arguments: Any) -> Any:
            began, result = time.process_time(), offline_pass(*arguments)
            self._passes.append(time.process_time() - began)
            return result

        return mock.patch("simtune_trainables.kd_simt.passes.offline_pass", timed)

    def add(self, stage: Stage) -> None:
        """All since the last call went into this stage."""
        kind = "teacher" if stage.settings.get("policy") == {"type": "offline"} else stage.kind
        entry = {
            "kind": kind,
            "key": digest(repr(stage)),
            "teacher": digest(repr(stage.inputs.get("teacher"))),
            "trial": tune.get_context().get_trial_id(),
            "seconds": time.process_time() - self._clock,
            "passes": self._passes,
        }
        with self._file.open("a") as file:
            file.write(json.dumps(entry) + "\n")
        self._clock, self._passes = time.process_time(), []


def train(trial: dict[str, Any], sweep: Mapping[str, Any], builder: Builder, final: bool) -> None:
    builder, account = Builder(builder.scratch, dict(builder.built), {}), Account(builder.scratch)
    config = {**sweep["config"], **trial.get("variant", {})}
    config |= {key: value for key, value in trial.items() if "." in key}
    seed = trial.get("seed", Seeds.of(tuple(sweep["seeds"])).search)
    graph = graph_of(config, seeds=[seed], evaluate=sweep["evaluate"])
    if teacher := graph.model.inputs.get("teacher"):
        assert isinstance(teacher, Stage)
        builder.build(teacher)
        account.add(teacher)
    workspace = builder.workspace(graph.model)
    with account.timing_passes():
        for point in load_object(graph.model.build)(graph.model.settings, workspace):
            if "valid/bleu" in point.metrics and point.step < point.total:
                account.add(graph.model)
                tune.report({"bleu": point.metrics["valid/bleu"]})
    account.add(graph.model)
    builder.built[repr(graph.model)] = workspace.out
    bleu = []
    for row in (row for row in graph.rows if (row.split == "test") == final):
        scores = {
            k: v for s in row.scores for k, v in builder.metrics.get(builder.build(s), {}).items()
        }
        bleu.append(scores["bleu"])
        account.add(row.scores[0])
    tune.report({"bleu": statistics.mean(bleu), "finished": True})


def main() -> None:
    sweep, folder = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    builder, search = Builder(folder), sweep["search"]
    graph = graph_of(sweep["config"] | {"kd.enabled": False}, evaluate=sweep["evaluate"])
    builder.workspace(graph.model)
    for stage in (stage for row in graph.rows for stage in row.scores):
        for name in stage.inputs.keys() - {"decoding"}:
            builder.build(stage.inputs[name])

    def fit(name: str, space: dict[str, Any], final: bool, **options: Any) -> Any:
        logger = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name=name)
        return tune.Tuner(
            tune.with_parameters(train, sweep=sweep, builder=builder, final=final),
            param_space=space,
            tune_config=tune.TuneConfig(metric="bleu", mode="max", reuse_actors=True, **options),
            run_config=tune.RunConfig(name, str(folder), verbose=0, callbacks=[logger]),
        ).fit()

    chosen = {}
    with local_ray({"env_vars": {"PYTHONPATH": str(Path(__file__).parent)}}):
        for name, variant in sweep["variants"].items():
            ranges = {k: r for k, r in search["space"].items() if k not in variant}
            chosen[name] = variant
            if variant.get("kd.enabled", True):
                results = fit(
                    name,
                    {k: tune.loguniform(r["low"], r["high"]) for k, r in ranges.items()} | variant,
                    final=False,
                    num_samples=search["trials"],
                    search_alg=OptunaSearch(seed=1),
                    scheduler=ASHAScheduler(reduction_factor=3),
                    max_concurrent_trials=2,
                )
                finished = [r for r in results if r.metrics and r.metrics.get("finished")]
                chosen[name] = max(finished, key=lambda r: r.metrics["bleu"]).config
        grid = {"variant": list(chosen.values()), "seed": sweep["seeds"]}
        finals = fit("finals", {k: tune.grid_search(v) for k, v in grid.items()}, final=True)
    bleu = {
        name: {
            r.config["seed"]: r.metrics["bleu"] for r in finals if r.config["variant"] == variant
        }
        for name, variant in chosen.items()
    }
    (folder / "bleu.json").write_text(json.dumps(bleu))


if __name__ == "__main__":
    main()
