"""One peer's trainer, in the peers' environment: `python serve.py NAME JOB`.

JOB holds the model's shape, the training settings and the batches. For each line that arrives, it
trains on the next batch, and answers with the CPU seconds that this took.
"""

import contextlib
import importlib
import sys
import time
from pathlib import Path

import torch


def main() -> None:
    torch.set_num_threads(1)
    job = torch.load(sys.argv[2]) | {"folder": str(Path(sys.argv[2]).parent)}
    with contextlib.redirect_stdout(sys.stderr):
        model, updates = importlib.import_module(f"with_{sys.argv[1]}").prepare(job)
    print(sum(weights.numel() for weights in model.parameters()), flush=True)
    for _, update in zip(sys.stdin, updates, strict=False):
        began = time.process_time()
        update()
        print(time.process_time() - began, flush=True)


if __name__ == "__main__":
    main()
