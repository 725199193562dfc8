"""A whole study, beside a script on Ray Tune with the same number of trials: `study_script.py`.

Five variants, of which three are searched with pruning, three seeds and five latencies, on two
cores and with fresh folders. Run it on an idle machine.
"""

import argparse
import collections
import json
import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common import timed
from simtune.stored import read_sweep, result_rows, stage_costs

TARGET, CORES = 3, 2
Outcome = tuple[float, Mapping[str, float], Mapping[str, list[float]]]
"""Seconds in all, CPU seconds by what they went into, and each variant's test BLEU by seed."""


def study(updates: int, trials: int) -> dict[str, Any]:
    return {
        "name": "study",
        "trainable": "kd_simt",
        "config": {
            "data": {"corpus": "toy", "source": "de", "target": "en"},
            "model.preset": "micro",
            "train": {"updates": updates, "valid_sentences": 100},
            "kd.teacher": "frozen",
        },
        "variants": {
            "baseline": {"kd.enabled": False},
            "kd": {},
            "no-hrd": {"kd.hrd_weight": 0},
            "no-opd": {"kd.opd_weight": 0},
            "offline": {"kd.enabled": False, "policy": "offline"},
        },
        "search": {
            "trials": trials,
            "pruner": "successive_halving",
            "space": {
                "kd.hrd_weight": {"low": 0.01, "high": 1, "log": True},
                "kd.opd_weight": {"low": 0.1, "high": 2, "log": True},
            },
        },
        "seeds": [1, 2, 3],
        "evaluate": {"latency": {"multipath": [1, 2, 3, 4, 5]}, "metrics": ["bleu", "al", "hr"]},
        "resources": {"parallel": CORES},
    }


def by_simtune(sweep: Path, home: Path) -> Outcome:
    seconds = timed("-m", "simtune", "run", sweep, "--home", home).seconds
    record, spent = read_sweep("study", home), collections.defaultdict[str, float](float)
    for cost in stage_costs(record, home):
        part = "training" if cost.kind == "training" else "evaluation and data"
        spent[part] += cost.cpu_seconds or cost.seconds  # a pruned one has no CPU time
    curves = collections.defaultdict(list)
    for row in result_rows(record):
        if row["split"] == "test":
            curves[row["variant"], row["seed"]].append(row["bleu"])
    bleu = collections.defaultdict(list)
    for (variant, _), curve in curves.items():
        bleu[variant].append(statistics.mean(curve))
    return seconds, spent, bleu


def by_script(sweep: Path, folder: Path) -> Outcome:
    folder.mkdir()
    seconds = timed(Path(__file__).with_name("study_script.py"), sweep, folder).seconds
    spent, first = collections.defaultdict[str, float](float), dict[str, str]()
    for line in (folder / "spent.jsonl").read_text().splitlines():
        kind, key, trial, took = json.loads(line)
        if kind not in ("teacher", "training"):
            part = "evaluation and data"
        elif first.setdefault(key, trial) == trial:
            part = "training"
        else:
            part = "teachers trained again" if kind == "teacher" else "winners trained again"
        spent[part] += took
    return seconds, spent, json.loads((folder / "bleu.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=300)
    parser.add_argument("--trials", type=int, default=6, help="for each searched variant")
    parser.add_argument("--rounds", type=int, default=1)
    options, totals = parser.parse_args(), collections.defaultdict[str, float](float)
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            sweep = Path(scratch, "study.json")
            sweep.write_text(json.dumps(study(options.updates, options.trials)))
            for name, run in (("simtune", by_simtune), ("script", by_script)):
                seconds, spent, bleu = run(sweep, Path(scratch, name))
                totals[name] += seconds
                print(f"{name}: {seconds:.0f} s")
                rest = {"start-up, Ray, MLflow and idle": CORES * seconds - sum(spent.values())}
                for part, took in {**spent, **rest}.items():
                    print(f"  {took:5.0f} core s  {part}")
                for variant, scores in bleu.items():
                    spread = f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}"
                    print(f"  BLEU {spread}  {variant}", flush=True)
    print(f"{totals['script'] / totals['simtune']:.2f}× sooner (target: at least {TARGET})")


if __name__ == "__main__":
    main()
