"""A whole study, beside a script on Ray Tune with the same number of trials: `study_script.py`.

Five variants, of which three are searched with pruning, three seeds and five latencies, on two
cores and with fresh folders. Run it on an idle machine.
"""

import argparse
import collections
import json
import statistics
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import timed
from simtune.stored import read_sweep, result_rows, stage_costs

TARGET, MOST_IDLE, CORES = 2.5, 0.1, 2
PARTS = TRAINING, TEACHERS, PASSES, EVALUATION = (
    "Training, each model once",
    "Teachers trained again",
    "Teachers' passes made again",
    "Evaluation and data",
)
"""simtune's training includes writing and reading the passes that it shares."""
REST = "Start-up, Ray, MLflow and idling"


@dataclass(frozen=True)
class Outcome:
    seconds: float
    spent: Mapping[str, float]
    """CPU seconds, by each of `PARTS`."""
    bleu: Mapping[str, Mapping[str, float]]
    """On the test set, by variant and seed."""

    @property
    def parts(self) -> dict[str, float]:
        return {**self.spent, REST: CORES * self.seconds - sum(self.spent.values())}

    @property
    def models(self) -> list[tuple[str, str]]:
        return sorted((variant, seed) for variant, seeds in self.bleu.items() for seed in seeds)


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
    record, spent = read_sweep("study", home), dict.fromkeys(PARTS, 0.0)
    for cost in stage_costs(record, home):
        part = TRAINING if cost.kind == "training" else EVALUATION
        spent[part] += cost.cpu_seconds or cost.seconds  # a pruned one has no CPU time
    curves = collections.defaultdict(list)
    for row in result_rows(record):
        if row["split"] == "test":
            curves[row["variant"], row["seed"]].append(row["bleu"])
    bleu = collections.defaultdict[str, dict[str, float]](dict)
    for (variant, seed), curve in curves.items():
        bleu[variant][str(seed)] = statistics.mean(curve)
    return Outcome(seconds, spent, bleu)


def by_script(sweep: Path, folder: Path) -> Outcome:
    folder.mkdir()
    seconds = timed(Path(__file__).with_name("study_script.py"), sweep, folder).seconds
    spent, first = dict.fromkeys(PARTS, 0.0), dict[object, str]()
    updates = collections.Counter[str]()
    for entry in map(json.loads, (folder / "spent.jsonl").read_text().splitlines()):
        trial, repeated = entry["trial"], 0.0
        # A teacher's key holds the seed, and so the order of the batches.
        for took in entry["passes"]:
            updates[trial] += 1
            if first.setdefault((entry["teacher"], updates[trial]), trial) != trial:
                repeated += took
        if entry["kind"] == "teacher" and first.setdefault(entry["key"], trial) != trial:
            part = TEACHERS
        else:
            part = TRAINING if entry["kind"] in ("teacher", "training") else EVALUATION
        spent[part] += entry["seconds"] - repeated
        spent[PASSES] += repeated
    return Outcome(seconds, spent, json.loads((folder / "bleu.json").read_text()))


def compare(ours: Outcome, theirs: Outcome) -> None:
    sides = ours, theirs
    if ours.models != theirs.models:
        sys.exit(f"the sides trained other final models: {ours.models} and {theirs.models}")
    lead = CORES * (theirs.seconds - ours.seconds)
    print(f"{'Core seconds':36}{'simtune':>14}{'script':>14}  Share of the lead")
    for part in ours.parts:
        own, other = (side.parts[part] for side in sides)
        print(f"{part:36}{own:14.0f}{other:14.0f}  {(other - own) / lead:5.0%}")
    print(f"{f'Seconds on {CORES} cores':36}{ours.seconds:14.0f}{theirs.seconds:14.0f}")
    own, other = (side.parts[REST] / (CORES * side.seconds) for side in sides)
    print(f"{'Share of start-up and idling':36}{own:14.1%}{other:14.1%}  (target: {MOST_IDLE:.0%})")
    for variant in ours.bleu:
        scores = (side.bleu[variant].values() for side in sides)
        spreads = (f"{statistics.mean(s):.2f} ± {statistics.stdev(s):.2f}" for s in scores)
        print(f"{'Test BLEU, ' + variant:36}" + "".join(f"{s:>14}" for s in spreads), flush=True)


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
            ours = by_simtune(sweep, Path(scratch, "simtune"))
            theirs = by_script(sweep, Path(scratch, "script"))
        compare(ours, theirs)
        totals["simtune"] += ours.seconds
        totals["script"] += theirs.seconds
    print(f"{totals['script'] / totals['simtune']:.2f}× sooner (target: at least {TARGET})")


if __name__ == "__main__":
    main()
