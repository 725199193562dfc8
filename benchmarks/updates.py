"""What a training update costs under each policy and loss, as a ratio to multipath's.

All trainers see the same batches and take turns, so a busy machine slows them alike. This needs
neither Ray nor MLflow.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

from common import Builder
from simtune_trainables.selftest.speed import seconds_for

# A name, what it changes, and the most that it may cost.
SYSTEMS: list[tuple[str, dict[str, Any], float | None]] = [
    ("multipath", {}, None),
    ("itst", {"policy": "itst"}, 1.3),
    ("mma", {"policy": "mma"}, 2),
    ("hmt, K = 4", {"policy": "hmt"}, 4),
    ("multipath, joint KD", {"kd.enabled": True}, 2.2),
    ("attribution, 1 step", {"attribution.weight": 0.3}, 2.5),
    ("attribution, 2 steps", {"attribution": {"weight": 0.3, "steps": 2}}, None),
]
WARM_UP = 2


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
        builder = Builder(Path(scratch))
        trainers = [builder.trainer(base | changes, options.gpu) for _, changes, _ in SYSTEMS]
        rounds = [
            [seconds_for(trainer.update, options.gpu) for trainer in trainers]
            for _ in range(WARM_UP + options.updates)
        ]
    means = torch.tensor(rounds[WARM_UP:]).mean(dim=0).tolist()
    for (name, _, limit), mean in zip(SYSTEMS, means, strict=True):
        target = f"  (target: at most {limit})" if limit else ""
        print(f"{name:20} {1000 * mean:7.0f} ms  {mean / means[0]:.2f}×{target}")


if __name__ == "__main__":
    main()
