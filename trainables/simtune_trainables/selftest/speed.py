"""How fast a device trains, in tokens a second and as a share of its best matrix product."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from simtune_trainables.data.batches import Batch, BatchStream
from simtune_trainables.data.encoded import Corpus, write_pairs
from simtune_trainables.data.tokenizer import EOS
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.products import project
from simtune_trainables.networks.settings import PRESETS, Shape
from simtune_trainables.networks.transformer import Transformer
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import OfflineSettings
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer

_WARM_UP, _SEED = 3, 1
_PAIRS, _LENGTHS = 8000, (10, 50)


@dataclass(frozen=True)
class Speed:
    preset: str
    tokens_per_second: float
    peak_flops: float
    share_of_peak: float


def seconds_for(work: Callable[[], object], gpu: bool = False) -> float:
    """On a CPU, the time that this one-threaded process itself was running."""
    clock = time.perf_counter if gpu else time.process_time
    wait = torch.cuda.synchronize if gpu else torch.cpu.synchronize
    wait()
    began = clock()
    work()
    wait()
    return clock() - began


def peak_flops(device: torch.device) -> float:
    """Of a large square product, in the precision that `auto` means on this device."""
    gpu = device.type == "cuda"
    side, kind = (8192, torch.bfloat16) if gpu else (1024, torch.float32)
    square = torch.randn(side, side, dtype=kind, device=device)
    seconds = [seconds_for(lambda: project(square, square), gpu) for _ in range(5)]
    return 2 * side**3 / statistics.median(seconds)


def operations(student: Translator, batches: Sequence[Batch]) -> int:
    """Those in the products of its forward and backward passes. The student loses its weights."""
    # The counter knows neither oneDNN's products nor the CPU's fused attention.
    student.to("meta")
    with FlopCounterMode(display=False) as counter:
        for batch in batches:
            student.train_pass(batch.to(student.device), Lesson()).losses["ce"].value.backward()
    return int(counter.get_total_flops())


def measure(preset: str, device: torch.device, scratch: Path) -> Speed:
    """Whole updates of an offline model on random pieces, in batches whose shapes keep changing."""
    known, gpu = PRESETS[preset], device.type == "cuda"
    train, pieces = Train(**known["train"]), known["pieces"]
    updates = math.ceil((50 if gpu else 3) / train.accumulate)
    write_pairs(_random_pairs(pieces), scratch)
    trained, again = (BatchStream(Corpus(scratch), train.batch_tokens, _SEED) for _ in range(2))
    network = Transformer(Shape(**known["model"]), Vocabularies.numbered(pieces))
    student = Translator(network, OfflineSettings()).to(device)
    trainer = Trainer(Objective(student), trained, None, train, _SEED)

    def work(count: int) -> None:
        for _ in range(count):
            trainer.update()

    work(_WARM_UP)
    seconds, peak = seconds_for(lambda: work(updates), gpu), peak_flops(device)
    batches = [next(again) for _ in range((_WARM_UP + updates) * train.accumulate)]
    timed = batches[_WARM_UP * train.accumulate :]
    tokens = sum(len(batch.target_pieces) for batch in timed)
    return Speed(preset, tokens / seconds, peak, operations(student, timed) / seconds / peak)


def _random_pairs(pieces: int) -> Iterator[tuple[list[int], list[int]]]:
    rng = np.random.default_rng(_SEED)
    for length in rng.integers(*_LENGTHS, _PAIRS):
        source, target = (rng.integers(EOS + 1, pieces, length + rng.integers(4)) for _ in range(2))
        yield [*source, EOS], [*target, EOS]
