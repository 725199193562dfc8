"""For `simtune check`: build a stage with its own code, on two updates or a few sentences.

What it leaves in `out` is good only for more checks. A `text` stays whole, and each stage that
reads it gets an excerpt.
"""

import shutil
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from simtune._shared import load_object
from simtune.recipe import Progress, Stage, Workspace
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.decoding.translation import (
    read_translations,
    write_decoding,
)
from simtune_trainables.metrics.alignment import read_stored_links, store_links
from simtune_trainables.training.excerpt import excerpt, text_excerpt

UPDATES, SENTENCES = 2, 5
_PAIRS, _JUDGE_PAIRS = 2000, 200
"""So many make a corpus that is not prepared yet, and train an aligner or another judge."""
_CPU_TOKENS = 500
_ANALYSIS = {"sentences": 2, "steps": 4}
"""The most for an analysis that works long on each sentence."""
_SAMPLE_FILE = "check.sample"
"""Marks a corpus that was made from an excerpt."""


def check(stage: Stage, workspace: Workspace) -> Iterator[Progress]:
    if workspace.gpus and not _has_gpu():
        yield Progress(notes={"check": "this machine has no GPU, so the check ran on the CPU"})
        workspace = replace(workspace, gpus=0)
        if stage.on_gpu:
            train = stage.settings["train"] | {"precision": "auto"}
            stage = replace(stage, settings={**stage.settings, "train": train})
    inputs = workspace.inputs
    if stage.training:
        yield from _training(stage, workspace)
    elif stage.kind == "corpus":
        yield from _corpus(stage, workspace)
    elif stage.kind in ("lengths", "check"):  # these judge a corpus by its size
        yield from () if _is_sample(inputs["corpus"]) else _build(stage, workspace)
    elif stage.kind == "text":
        yield from _build(stage, workspace)
    elif stage.kind == "overlap":  # a share of a few sentences would say nothing
        yield from _build(stage, _cut(workspace, train=_PAIRS))
    elif stage.kind == "aligner":
        yield from _build(stage, _cut(workspace, text=_JUDGE_PAIRS))
    elif "hypothesis" in inputs:
        yield from _given_outputs(stage, workspace)
    else:
        limits = _ANALYSIS.items() if stage.kind == "analysis" else ()
        own = {n: most for n, most in limits if stage.settings.get(n, 0) > most}
        yield from _build(stage, _cut(workspace, text=SENTENCES, train=_JUDGE_PAIRS), **own)
    if stage.kind == "translations":  # an untrained teacher's would be refused as unusable
        shutil.copyfile(inputs["text"] / "target1.txt", workspace.out / "targets.txt")


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _build(stage: Stage, workspace: Workspace, **changes: Any) -> Iterator[Progress]:
    yield from load_object(stage.build)({**stage.settings, **changes}, workspace)


def _cut(workspace: Workspace, **lengths: int) -> Workspace:
    """With an excerpt in place of each of these inputs that it has, and that is a text."""
    texts = {
        name: text_excerpt(folder, lengths[name], workspace.out.with_name(name))
        for name, folder in workspace.inputs.items()
        if name in lengths and (folder / "text.json").is_file()
    }
    return _with(workspace, texts)


def _with(workspace: Workspace, inputs: Mapping[str, Path]) -> Workspace:
    return replace(workspace, inputs={**workspace.inputs, **inputs})


def _is_sample(corpus: Path) -> bool:
    return (corpus / _SAMPLE_FILE).is_file()


def _corpus(stage: Stage, workspace: Workspace) -> Iterator[Progress]:
    inputs = workspace.inputs
    if "translations" in inputs:
        taught = excerpt(inputs["translations"], _PAIRS, workspace.out.with_name("translations"))
        workspace = _with(workspace, {"translations": taught})
    yield from _build(stage, _cut(workspace, text=_PAIRS))
    if ParallelText.open(inputs["text"]).length > _PAIRS:
        (workspace.out / _SAMPLE_FILE).touch()


def _training(stage: Stage, workspace: Workspace) -> Iterator[Progress]:
    train = {n: v for n, v in stage.settings["train"].items() if n not in ("epochs", "compile")}
    train |= {"updates": UPDATES, "validate_every": UPDATES, "patience": None}
    train["warmup"] = min(train["warmup"] or 0, UPDATES)
    train["accumulate"] = 1
    if not workspace.gpus:  # on a GPU, a whole batch is quick and shows whether it fits
        train["batch_tokens"] = min(train["batch_tokens"], _CPU_TOKENS)
    workspace = yield from _in_teachers_pieces(stage, workspace)
    few = _cut(workspace, valid=SENTENCES, train=_JUDGE_PAIRS, text=_JUDGE_PAIRS)
    yield from _build(stage, few, train=train)


def _in_teachers_pieces(stage: Stage, workspace: Workspace) -> Generator[Progress, None, Workspace]:
    """A teacher from elsewhere has the pieces of the whole corpus, which an excerpt cannot give."""
    teacher, corpus, inputs = *map(stage.inputs.get, ("teacher", "corpus")), workspace.inputs
    if not (isinstance(teacher, Stage) and isinstance(corpus, Stage)):
        return workspace
    if teacher.training or "base" in inputs or not _is_sample(inputs["corpus"]):
        return workspace
    (whole := workspace.out.with_name("corpus")).mkdir()
    yield from _build(corpus, replace(workspace, inputs={"text": inputs["train"]}, out=whole))
    return _with(workspace, {"corpus": whole, "pairs": whole})


def _given_outputs(stage: Stage, workspace: Workspace) -> Iterator[Progress]:
    """The files are read whole, since they have a line for every sentence."""
    yield from _build(stage, workspace)
    out = workspace.out
    write_decoding(out, read_translations(out)[:SENTENCES], (out / "units.txt").read_text().split())
    if "alignments" in workspace.inputs:
        store_links(out, read_stored_links(out)[:SENTENCES])
