"""Target tokens a second, beside eole and Sockeye, and as a share of the machine's matmul peak.

All train the same offline model on the same batches of Multi30k, in turns, on one thread and with
the same allocator settings. `make benchmarks` installs the peers. Without `--peers`, this needs
neither them, nor Ray, nor MLflow. `simtune selftest` gives the same figures for a GPU.
"""

import argparse
import contextlib
import functools
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from common import Builder, graph_of
from simtune_trainables.data.batches import BatchStream
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.selftest.speed import operations, peak_flops, seconds_for

TARGETS = {"tiny": 1.3, "paper": 1.0}
UPDATES = {"tiny": (5, 40), "paper": (2, 4)}
"""To warm up, and to measure."""
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
_SERVE = Path(__file__).parent / "peers" / "serve.py"


def start_peer(
    python: Path, name: str, job: Path, stack: contextlib.ExitStack
) -> tuple[int, Callable[[], float]]:
    """Its number of weights, and a function that has it make an update."""
    command = list(map(str, (python, "-Wignore", _SERVE, name, job)))
    process = stack.enter_context(
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ALLOCATOR,
        )
    )
    assert process.stdout
    answers = process.stdout

    def update() -> float:
        print(file=process.stdin, flush=True)
        return float(answers.readline())

    return int(answers.readline()), update


def compare(preset: str, builder: Builder, options: argparse.Namespace) -> None:
    config = {
        "data": {"corpus": options.corpus, "source": "de", "target": "en"},
        "model.preset": preset,
        "policy": "offline",
        "kd.enabled": False,
        "train.compile": options.compile,
    }
    trainer, stage = builder.trainer(config), graph_of(config).model
    student, train, (warm_up, updates) = (
        trainer.objective.student,
        trainer.settings,
        UPDATES[preset],
    )
    corpus = Corpus(builder.build(stage.inputs["corpus"]))
    stream = BatchStream(corpus, train.batch_tokens, stage.settings["seed"])
    batches = [next(stream) for _ in range(warm_up + updates)]
    job = builder.scratch / "job.pt"
    tensors = [(batch.source, batch.previous, batch.target) for batch in batches]
    pieces = student.network.tokenizer.size(1)
    torch.save({**stage.settings, "pieces": pieces, "batches": tensors}, job)

    with contextlib.ExitStack() as stack:
        weights = sum(each.numel() for each in student.parameters())
        ours: Callable[[], float] = functools.partial(seconds_for, trainer.update)
        systems = {"simtune": (weights, ours)}
        for name in ("eole", "sockeye") if options.peers else ():
            systems[name] = start_peer(options.peers, name, job, stack)
        rounds, peaks = [], []
        for _ in batches:
            rounds.append([update() for _, update in systems.values()])
            peaks.append(peak_flops(student.device))
    seconds = torch.tensor(rounds[warm_up:]).sum(dim=0).tolist()
    tokens = sum(len(batch.target_pieces) for batch in batches[warm_up:])
    work, peak = operations(student, batches[warm_up:]), statistics.median(peaks)
    print(f"{preset}, {pieces:,} pieces; the peak is {peak / 1e9:.0f} GFLOP/s")
    for (name, (weights, _)), took in zip(systems.items(), seconds, strict=True):
        share = work / took / peak
        print(f"  {name:8} {weights:11,} weights {tokens / took:8.0f} tokens/s  {share:.0%} of it")
    if options.peers:
        print(f"  {min(seconds[1:]) / seconds[0]:.2f}× the faster peer (target: {TARGETS[preset]})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(TARGETS))
    parser.add_argument("--peers", type=Path, help="the Python of their environment")
    parser.add_argument("--corpus", default="multi30k", choices=["multi30k", "toy"])
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for preset in options.presets:
            compare(preset, Builder(Path(scratch)), options)


if __name__ == "__main__":
    main()
