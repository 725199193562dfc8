"""For `plan`: build a stage on a little of its input, and scale the time up.

This runs in a process of its own, and what it leaves in `out` is good only for more rehearsals.
"""

import itertools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from simtune._shared import load_object
from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.batches import by_length
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.files import raw_lines
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import write_lines
from simtune_trainables.metrics.alignment import ALIGNER_PAIRS
from simtune_trainables.training.excerpt import text_excerpt

_PAIRS = 10_000
"""So many of a larger text's pairs are prepared."""
_SENTENCES, _ANALYSED = 100, 10
"""So many are translated and scored. An analysis that works long on each gets fewer."""
_UPDATES, _SHORT_SECONDS = 40, 2.0
_UNTRAINED = 0.4
"""An untrained model writes up to its cap, so a trained one needs this share of its time."""
_SCALE_FILE, _UNTRAINED_FILE, _WHOLE_FILE = "rehearsal.scale", "rehearsal.raw", "rehearsal.whole"
"""Notes in a stage's `out`, for the stages after it."""
_met: set[str] = set()


def rehearse(stage: Stage, workspace: Workspace) -> tuple[float, float]:
    """Its seconds: once, and for each update."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    inputs = workspace.inputs
    scale = max([1.0, *(float(f.read_text()) for f in _notes(inputs, _SCALE_FILE))])
    if stage.training:
        return _training(stage, workspace, scale)
    if stage.kind in ("decoding", "scoring", "analysis", "embedding", "translations"):
        return _on_sentences(stage, workspace, scale), 0
    if stage.kind in ("import", "aligner", "encoder") and stage.settings.get("name"):
        _check_downloaded(stage.settings["name"], stage.settings.get("revision"))
    if stage.kind == "text" and (heads := _heads(stage, inputs)):
        inputs, scale = {**inputs, **heads[0]}, heads[1]
    seconds = sum(_times(stage, replace(workspace, inputs=inputs)))
    if limit := stage.settings.get("limit"):
        scale = min(scale, max(1, limit / _PAIRS))
    if stage.kind == "aligner":
        return seconds * min(scale, ALIGNER_PAIRS / _PAIRS), 0
    if stage.kind in ("text", "corpus"):
        (workspace.out / _SCALE_FILE).write_text(str(scale))
    return seconds * scale, 0


def _notes(inputs: Mapping[str, Path], name: str) -> list[Path]:
    return [folder / name for folder in inputs.values() if (folder / name).is_file()]


def _times(stage: Stage, workspace: Workspace, **changes: Any) -> Iterator[float]:
    """The seconds up to each of its reports, and then up to its end.

    With one thread they are CPU seconds, which other work on the machine hardly changes.
    """
    clock = time.perf_counter if workspace.gpus or workspace.cpus > 1 else time.process_time
    reports: Iterator[Progress] = load_object(stage.build)({**stage.settings, **changes}, workspace)
    began = clock()
    for _ in itertools.chain(reports, [None]):
        if workspace.gpus:
            torch.cuda.synchronize()
        yield clock() - began
        began = clock()


def _warm(stage: Stage, workspace: Workspace, **changes: Any) -> list[float]:
    """A first short turn may be mostly the loading of libraries. Then a second one counts."""
    times = list(_times(stage, workspace, **changes))
    if stage.build in _met or sum(times) > _SHORT_SECONDS:
        return times
    _met.add(stage.build)
    shutil.rmtree(workspace.out)
    workspace.out.mkdir()
    return list(_times(stage, workspace, **changes))


def _training(stage: Stage, workspace: Workspace, scale: float) -> tuple[float, float]:
    train = stage.settings["train"]
    updates, sentences = train["updates"], train["valid_sentences"]
    if epochs := train.get("epochs"):
        lengths = Corpus(workspace.inputs["corpus"]).lengths.max(axis=1).tolist()
        batches = epochs * scale * len(by_length(lengths, train["batch_tokens"]))
        updates = min(updates, batches / train["accumulate"])
    if "valid" in workspace.inputs:
        sentences = min(sentences, ParallelText.open(workspace.inputs["valid"]).length)

    def short(count: int) -> dict[str, Any]:
        """The weights stay as they are, so that the length of the outputs is known."""
        own = {"updates": count, "validate_every": count, "warmup": 0, "lr": 1e-12}
        own |= {"valid_sentences": min(sentences, _SENTENCES)}
        return {name: value for name, value in train.items() if name != "epochs"} | own

    paces: list[float] = []
    for seconds in itertools.islice(
        _times(stage, workspace, train=short(_UPDATES)), 1, _UPDATES - 1
    ):
        paces.append(seconds)
        if sum(paces) > _SHORT_SECONDS and len(paces) > 1:
            break
    pace = statistics.median(paces[len(paces) // 2 :])  # the first ones fill caches
    validation, saving = _warm(stage, workspace, train=short(1))
    if "base" not in workspace.inputs or _notes(workspace.inputs, _UNTRAINED_FILE):
        (workspace.out / _UNTRAINED_FILE).touch()
    validation = max(0, validation - pace) * max(1, sentences / _SENTENCES)
    validation *= _UNTRAINED if (workspace.out / _UNTRAINED_FILE).exists() else 1
    validations = -(-updates // train["validate_every"])
    return validations * validation + saving, pace * updates / train["updates"]


def _on_sentences(stage: Stage, workspace: Workspace, scale: float) -> float:
    inputs, settings = workspace.inputs, stage.settings
    if "text" not in inputs or "hypothesis" in inputs or _notes(inputs, _WHOLE_FILE):
        (workspace.out / _WHOLE_FILE).touch()  # given outputs have a line for every sentence
        return sum(_times(stage, workspace))
    text = ParallelText.open(inputs["text"])
    length = min(text.length, _SENTENCES)
    few = text_excerpt(text.folder, length, Path(tempfile.mkdtemp()))
    whole, changes = text.length * (scale if stage.kind == "translations" else 1), {}
    one_pass = settings.get("analysis") == "entropy"  # over the references, so it writes nothing
    if limit := settings.get("sentences"):
        whole, length = min(whole, limit), min(length, limit, length if one_pass else _ANALYSED)
        changes["sentences"] = length
    seconds = sum(_warm(stage, replace(workspace, inputs={**inputs, "text": few}), **changes))
    if stage.kind == "translations":  # the references stand in for all of them
        shutil.copyfile(text.folder / "target1.txt", workspace.out / "targets.txt")
    untrained = not one_pass and _notes(inputs, _UNTRAINED_FILE)
    return seconds * whole / length * (_UNTRAINED if untrained else 1)


def _heads(stage: Stage, inputs: Mapping[str, Path]) -> tuple[dict[str, Path], float] | None:
    """The first lines of large plain files, and how many times as many lines they have."""
    plain = inputs.keys() == {"source", "target1"} and not {"sgm", "fairseq"} & {*stage.settings}
    if not plain or (lines := sum(1 for _ in raw_lines(inputs["source"]))) <= _PAIRS:
        return None
    heads = {name: Path(tempfile.mkdtemp(), "head.txt") for name in inputs}
    for name, path in inputs.items():
        _copy_head(path, heads[name], _PAIRS)
    return heads, lines / _PAIRS


def _copy_head(source: Path, target: Path, lines: int) -> None:
    write_lines(target, (line.rstrip("\n") for line in itertools.islice(raw_lines(source), lines)))


def _check_downloaded(name: str, revision: str | None) -> None:
    from simtune_trainables.huggingface.hub import peek

    folder = peek(name, revision)
    if not (folder and any(file.suffix in (".safetensors", ".bin") for file in folder.iterdir())):
        raise InputError(f"{name} is not downloaded yet")
