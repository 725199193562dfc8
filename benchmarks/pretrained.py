"""A pretrained student beside its peers: training, evaluation and the disk.

It uses the first multipath model with an adapter of a finished sweep. The sides take turns in this
one process, on one thread, and their times are those for which it was running.
"""

import argparse
import contextlib
import functools
import io
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from against_simuleval import by_simtune, by_simuleval
from common import run_here, tested_text
from simtune.recipe import Workspace
from simtune.stored import ModelRecord, read_sweep, stage_input
from simtune_trainables.data.batches import BatchStream
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread, write_lines
from simtune_trainables.data.tokenizer import PAD
from simtune_trainables.huggingface.tokenizer import SHIFT
from simtune_trainables.kd_simt.training import KDTraining
from simtune_trainables.selftest.speed import seconds_for
from simtune_trainables.training.export import export_model
from simtune_trainables.training.warm_start import OTHER_ORDER

LATENCIES, TURNS, UPDATES, TRIALS = (1, 3, 5, 7, 9), 3, 4, 20


def training(model: ModelRecord, home: str | None, scratch: Path) -> None:
    names = ("base", "corpus", "train", "valid")
    inputs = {name: path for name in names if (path := stage_input(model.id, name, home))}
    own = {name: model.settings[name] for name in ("policy", "train", "adapter")}
    spec = KDTraining(seed=1, **own)
    ours, train, adapter = spec.trainer(Workspace(inputs, scratch)), spec.train, spec.adapter
    assert adapter
    stream = BatchStream(Corpus(inputs["corpus"]), train.batch_tokens, 1 + OTHER_ORDER)
    config = peft.LoraConfig(
        r=adapter.rank, lora_alpha=adapter.rank * adapter.scale, target_modules="all-linear"
    )
    base = transformers.AutoModelForSeq2SeqLM.from_pretrained(inputs["base"], dtype="float32")
    theirs, seconds, pieces = peft.get_peft_model(base, config), [0.0, 0.0], 0
    for _ in range(TURNS):
        batches = [next(stream) for _ in range(1 + UPDATES)]
        pieces += sum(int(batch.target_mask.sum()) for batch in batches[1:])
        ours.update()
        seconds[0] += sum(seconds_for(ours.update) for _ in range(UPDATES))
        seconds[1] += _with_trainer(theirs, batches, train, scratch)
    speeds = [pieces / each for each in seconds]
    print(
        f"Training: {speeds[0]:.0f} target pieces a second, and Trainer with peft {speeds[1]:.0f}: "
        f"{speeds[0] / speeds[1]:.2f}× (target: at least 1.3)",
        flush=True,
    )


def _with_trainer(model: Any, batches: list[Any], train: Any, scratch: Path) -> float:
    """The seconds of all updates but the first."""
    times = []

    class Clock(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *arguments: Any, **named: Any) -> None:
            times.append(time.process_time())

    def collate(chosen: list[Any]) -> dict[str, torch.Tensor]:
        [batch] = chosen
        labels = (batch.target - SHIFT).masked_fill(batch.target == PAD, -100)
        return {
            "input_ids": (batch.source - SHIFT).clamp(min=0),
            "attention_mask": batch.source_mask,
            "decoder_input_ids": model.prepare_decoder_input_ids_from_labels(labels),
            "labels": labels,
        }

    options = transformers.TrainingArguments(
        scratch,
        per_device_train_batch_size=1,
        max_steps=len(batches),
        train_sampling_strategy="sequential",
        label_smoothing_factor=train.label_smoothing,
        remove_unused_columns=False,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = transformers.Trainer(model, options, collate, batches, callbacks=[Clock()])
    with contextlib.redirect_stdout(io.StringIO()):
        trainer.train()
    return times[-1] - times[0]


def evaluation(folder: Path, text: Path, scratch: Path, sample: int) -> None:
    """SimulEval takes each sentence by itself, so its time on a sample scales to the whole."""
    whole, seconds = ParallelText.open(text), [0.0, 0.0]
    sides = [spread(whole.sentences(side), whole.length, sample) for side in (0, 1)]
    for name, lines in zip(("source", "target"), sides, strict=True):
        write_lines(scratch / name, lines)
    scale = sum(len(s.split()) for s in whole.sentences(0)) / sum(len(s.split()) for s in sides[0])
    for k in LATENCIES:
        seconds[0] += seconds_for(functools.partial(by_simtune, folder, text, k, scratch))
        seconds[1] += scale * seconds_for(functools.partial(by_simuleval, folder, k, scratch))
    print(
        f"Five latencies on {whole.length} sentences: {seconds[0]:.0f} s, and SimulEval "
        f"{seconds[1]:.0f} s: {seconds[1] / seconds[0]:.1f}× (target: at least 10)",
        flush=True,
    )


def disk(model: ModelRecord, text: Path, scratch: Path) -> None:
    whole, files = ParallelText.open(text), {}
    for side, name in enumerate(("source", "target")):
        write_lines(scratch / name, spread(whole.sentences(side), whole.length, 2))
        files[name] = str(scratch / name)
    data = {name: model.settings["data"][name] for name in files} | {"overlap": "keep"}
    config = {name: model.settings[name] for name in ("base", "adapter")} | {
        "data": data | dict.fromkeys(("train", "valid", "test"), files),
        "train.updates": 1,
        "kd.teacher": "base",
    }
    space = {"kd.opd_weight": {"low": 0.1, "high": 1}}
    search = {"trials": TRIALS, "sampler": "random", "space": space}
    sweep = {"trainable": "kd_simt", "config": config, "evaluate": {"metrics": ["bleu"]}}
    assert run_here(sweep | {"search": search}, scratch / "home").state == "done"
    folders = scratch / "home", scratch / "home" / "stages" / "import"
    store, one = (sum(f.stat().st_size for f in folder.rglob("*")) for folder in folders)
    print(f"A store with {TRIALS} trials: {store / one:.2f} times the base (target: under 2)")


def main() -> None:
    parts = ["training", "evaluation", "disk"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="t5-simultaneous")
    parser.add_argument("--home")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sample", type=int, default=20, help="Sentences that go word by word.")
    options = parser.parse_args()
    logging.disable()
    home, finals = options.home, read_sweep(options.sweep, options.home).finals
    model = next(m for m in finals if m.settings["policy"]["type"] == "multipath")
    text = tested_text(options.sweep, model.id, home)
    with tempfile.TemporaryDirectory() as name:
        (folder := (scratch := Path(name)) / "model").mkdir()
        export_model(model.id, folder, home=home)
        work = {
            "training": lambda: training(model, home, scratch),
            "evaluation": lambda: evaluation(folder, text, scratch, options.sample),
            "disk": lambda: disk(model, text, scratch),
        }
        torch.set_num_threads(1)
        for part in options.only:
            work[part]()


if __name__ == "__main__":
    main()
