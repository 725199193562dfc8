"""What a training update costs under each policy and loss, as a ratio to multipath's.

All trainers see the same batches and take turns, so a busy machine slows them alike. This needs
neither Ray nor MLflow.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from simtune.recipe import Download, Stage, Workspace, load_object
from simtune.store.keys import File
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune_trainables.data.corpus import Corpus
from simtune_trainables.kd_simt.training import create_trainer
from simtune_trainables.training.trainer import Trainer

# A name, what it changes, and the most that it may cost.
SYSTEMS: list[tuple[str, dict[str, Any], float | None]] = [
    ("multipath", {}, None),
    ("itst", {"policy": "itst"}, 1.3),
    ("mma", {"policy": "mma"}, 2),
    ("hmt, K = 4", {"policy": "hmt"}, 4),
    ("multipath, joint KD", {"kd.enabled": True}, None),
    ("attribution, 1 step", {"attribution.weight": 0.3}, 2.5),
    ("attribution, 2 steps", {"attribution": {"weight": 0.3, "steps": 2}}, None),
]
WARM_UP = 2


def prepare(item: Stage | Path | Download, scratch: Path, built: dict[str, Path]) -> Path:
    if not isinstance(item, Stage):
        return item if isinstance(item, Path) else Store().local_file(File(item.sha256, item))
    if repr(item) not in built:
        inputs = {name: prepare(each, scratch, built) for name, each in item.inputs.items()}
        out = built[repr(item)] = Path(tempfile.mkdtemp(dir=scratch))
        list(load_object(item.build)(item.settings, Workspace(inputs, out)))
    return built[repr(item)]


def seconds_for_update(trainer: Trainer, gpu: bool) -> float:
    """On a CPU, the time that this one-threaded process itself was running."""
    clock = time.perf_counter if gpu else time.process_time
    began = clock()
    trainer.update()
    if gpu:
        torch.cuda.synchronize()
    return clock() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="multi30k", choices=["multi30k", "toy"])
    parser.add_argument("--preset", default="tiny")
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    data = {"corpus": options.corpus, "source": "de", "target": "en"}
    base = {"data": data, "model.preset": options.preset, "kd.enabled": False}

    with tempfile.TemporaryDirectory() as scratch:
        built: dict[str, Path] = {}
        trainers = []
        for _, changes, _ in SYSTEMS:
            sweep = Sweep({"trainable": "kd_simt", "config": base | changes})
            stage = sweep.model(sweep.cells[0].config).graph.model.stage
            inputs = {name: prepare(i, Path(scratch), built) for name, i in stage.inputs.items()}
            workspace = Workspace(inputs, Path(scratch), gpus=options.gpu)
            trainers.append(create_trainer(stage.settings, workspace, Corpus(inputs["corpus"])))
        rounds = [
            [seconds_for_update(trainer, options.gpu) for trainer in trainers]
            for _ in range(WARM_UP + options.updates)
        ]
    means = torch.tensor(rounds[WARM_UP:]).mean(dim=0).tolist()
    for (name, _, limit), mean in zip(SYSTEMS, means, strict=True):
        target = f"  (target: at most {limit})" if limit else ""
        print(f"{name:20} {1000 * mean:7.0f} ms  {mean / means[0]:.2f}×{target}")


if __name__ == "__main__":
    main()
