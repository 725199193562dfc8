"""Sequence-level distillation (Kim and Rush 2016): a student learns its teacher's translations.

Made under wait-k, they follow the source's order, so it learns to guess less (Chen et al. 2021).
"""

import functools
import itertools
import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.data.corpus import Pairs
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.data.tokenizer import UNKNOWN_TEXT
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.policies.settings import Latency, MultipathSettings, WaitKSettings
from simtune_trainables.stages import StageSpec, optional

if TYPE_CHECKING:
    from simtune_trainables.models.model import Model

_FILE, _BLOCK, _SAMPLE, _CHECKPOINTS = "targets.txt", 2000, 5000, 20


class Translations(StageSpec):
    """A line for each training source. It is empty where the teacher has no usable translation."""

    kind, version, inputs = "translations", 1, ("model", "text", "policy")
    gpu = True
    wait: int | None = optional()

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        text, file = ParallelText.open(workspace.inputs["text"]), workspace.out / _FILE
        model, latency = self._reading(open_input(workspace), text)
        file.write_bytes((workspace.resume / _FILE).read_bytes() if workspace.resume else b"")
        done = file.read_bytes().count(b"\n")
        sources = itertools.islice(text.lines(0), done, None)
        every = _BLOCK * -(-text.length // (_BLOCK * _CHECKPOINTS))
        while block := list(itertools.islice(sources, _BLOCK)):
            with file.open("a", encoding="utf-8", newline="\n") as out:
                out.writelines(f"{line}\n" for line in _translate(model, block, latency))
            done += len(block)
            save = functools.partial(_copy, file) if done % every == 0 else None
            yield Progress(done, text.length, checkpoint=save)

    def _reading(self, model: "Model", text: ParallelText) -> tuple["Model", Latency]:
        """A teacher that was trained to wait does so itself. Another gets the test-time rule."""
        from simtune_trainables.decoding.fit import check_letters
        from simtune_trainables.kd_simt.teacher import reading_all
        from simtune_trainables.rules.wait_k import WaitK

        check_letters(model, text)
        sides = (spread(text.lines(side), text.length, _SAMPLE) for side in (0, 1))
        pairs = (pair for pair in zip(*sides, strict=True) if all(pair))
        lengths = [[len(model.tokenizer.encode(p[side], side)) for side in (0, 1)] for p in pairs]
        model = replace(model, usage=replace(model.usage, caps=model.usage.caps.fitting(lengths)))
        if self.wait is None:
            return replace(model, translator=reading_all(model.translator.network).eval()), None
        waits = isinstance(model.translator.policy.settings, WaitKSettings | MultipathSettings)
        return model if waits else model.driven_by(WaitK(type="wait_k")), self.wait


def _copy(file: Path, folder: Path) -> None:
    shutil.copyfile(file, folder / file.name)


def _translate(model: "Model", sources: list[str], latency: Latency) -> Iterator[str]:
    from simtune_trainables.decoding.fit import length_problem
    from simtune_trainables.decoding.text import hypotheses_of

    readable = ["" if length_problem(model, line) else line for line in sources]
    found = hypotheses_of(model, readable, latency)
    for index in range(len(sources)):
        whole = index in found and not found[index].capped
        line = model.tokenizer.line(found[index].pieces[:-1], 1) if whole else ""
        yield "" if UNKNOWN_TEXT in line else line


class DistilledPairs(Pairs):
    """The training pairs, with a share of the targets replaced. A larger share holds a smaller."""

    inputs = ("text", "translations", "model", "corpus")
    share: float

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        inputs, rng, replaced = workspace.inputs, random.Random(0), [0, 0]
        text = ParallelText.open(inputs["text"])
        based = "model" in inputs
        tokenizer = (
            open_input(workspace).tokenizer if based else Vocabularies.open(inputs["corpus"])
        )

        def targets() -> Iterator[str]:
            with (inputs["translations"] / _FILE).open(encoding="utf-8", newline="\n") as file:
                for own, taught in zip(text.lines(1), file, strict=True):
                    # A pair without a target is left out of every variant.
                    chosen = rng.random() < self.share and bool(own)
                    replaced[not taught.strip()] += chosen
                    yield (chosen and taught.strip()) or own

        self.encode(text, tokenizer, workspace.out, targets())
        done, failed = replaced
        note = f"the teacher wrote {done} of {text.length} training targets"
        if failed > done:
            raise InputError(
                f"kd.sequence: the teacher's translations of {failed} of {done + failed} sources "
                "are empty, endless or hold unknown pieces; train it for longer, or give another"
            )
        note += f", and had no usable translation of {failed} more" * bool(failed)
        yield Progress(notes={"sequence": note})
