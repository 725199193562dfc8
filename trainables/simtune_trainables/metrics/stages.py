"""The `aligner` and `scoring` stages."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

from simtune._shared import load_object
from simtune.recipe import InputError, Metric, Progress, Workspace, write_details, write_scores
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.units import Unit, unsegmented
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.huggingface.origin import FromHub
from simtune_trainables.metrics.alignment import (
    AnyAligner,
    Judgement,
    judge,
    read_stored_links,
    train_aligner,
)
from simtune_trainables.metrics.anticipation import anticipation_statistics
from simtune_trainables.metrics.bleu_kinds import bleu_kind, kind_statistics
from simtune_trainables.metrics.catalogue import ALIGNMENT_METRICS, METRICS
from simtune_trainables.metrics.comet import Comet
from simtune_trainables.metrics.detokenized import like_references
from simtune_trainables.metrics.hallucination import unaligned
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.plugin import AnyMetric
from simtune_trainables.metrics.sentences import mean_of, result_statistics
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.metrics.tokenizers import BleuIn
from simtune_trainables.stages import StageSpec, optional

_open_ibm2 = functools.lru_cache(maxsize=1)(Aligner.open)
"""A stage's output never changes, and a worker's scorings mostly use the same one."""


class Ibm2Aligner(StageSpec):
    kind, version, inputs = "aligner", 2, ("text",)
    type: Literal["ibm2"] = "ibm2"

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text = ParallelText.open(workspace.inputs["text"])
        train_aligner(text.sentences(0), text.sentences(1), text.length).save(workspace.out)
        yield Progress()


class MbertAligner(FromHub):
    kind = "aligner"
    type: Literal["mbert"] = "mbert"

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.device import prepare_device
        from simtune_trainables.metrics.mbert import EmbeddingAligner

        with self.fetched(workspace) as (folder, notes):
            aligner = EmbeddingAligner(folder, prepare_device(workspace.cpus, 0))
            aligner.model.save_pretrained(workspace.out)
            aligner.tokenizer.save_pretrained(workspace.out)
        yield Progress(notes=notes)


def stored_system(inputs: Mapping[str, Path]) -> SystemOutput:
    """From the inputs of a `scoring` stage."""
    text, decoding = ParallelText.open(inputs["text"]), inputs["decoding"]
    source_unit, target_unit = cast(list[Unit], (decoding / "units.txt").read_text().split())
    sources, *references = (list(text.sentences(side)) for side in range(text.references + 1))
    references = [
        [unsegmented(line, target_unit) for line in lines] if text.unit(side) == "word" else lines
        for side, lines in enumerate(references, 1)
    ]
    translations = read_translations(decoding)
    system = SystemOutput(sources, translations, references, source_unit, target_unit)
    return like_references(system)


class OutputScores(StageSpec, BleuIn):
    kind, version, inputs, metrics = "scoring", 4, ("decoding", "text"), METRICS

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        system = stored_system(workspace.inputs)
        bleu = self.bleu_options(system.references[0] if system.references else ())
        statistics, notes = result_statistics(system, *bleu)
        details: dict[str, Sequence[Any]] = {
            "source": system.sources,
            "source_words": system.source_words,
            "output": [t.text for t in system.translations],
            "words": system.words,
            "delays": [t.delays for t in system.translations],
            "attention": [t.attention for t in system.translations],
        }
        details |= {"reference": system.references[0]} if system.references else {}
        if more := system.references[1:]:
            details["more_references"] = list(map(list, zip(*more, strict=True)))
        write_details(workspace.out, details)
        yield self.scored(workspace, statistics, notes)


class BleuScores(StageSpec, BleuIn):
    """One further kind of BLEU. It is a stage of its own, so that no other scoring runs again."""

    kind, version, inputs = "scoring", 1, ("decoding", "text")
    name: str

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        statistics, notes = kind_statistics(stored_system(workspace.inputs), self.name, self)
        scores = write_scores(workspace.out, statistics, {self.name: bleu_kind(self.name)})
        yield Progress(metrics=scores, notes=notes)


class AlignmentScores(StageSpec):
    kind, version, metrics = "scoring", 3, ALIGNMENT_METRICS
    inputs = ("decoding", "text", "aligner")
    aligner: Literal["ibm2", "mbert"] | None = optional()
    """Without one, the decoding holds its own links."""
    name: str | None = optional()

    def uses_gpu(self) -> bool:
        return self.aligner == "mbert"

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        system = stored_system(workspace.inputs)
        if self.aligner:
            found = judge(system, self._open_aligner(workspace), self.name)
        else:
            found = Judgement.of(system, read_stored_links(workspace.inputs["decoding"]))
        if found.links is not None:
            lacking = list(map(unaligned, system.words, found.links))
            write_details(workspace.out, {"unaligned": lacking})
        yield self.scored(workspace, found.statistics, found.notes)

    def _open_aligner(self, workspace: Workspace) -> AnyAligner:
        folder = workspace.inputs["aligner"]
        if self.aligner == "ibm2":
            return _open_ibm2(folder)
        from simtune_trainables.device import prepare_device
        from simtune_trainables.metrics.mbert import EmbeddingAligner

        return EmbeddingAligner(folder, prepare_device(workspace.cpus, workspace.gpus))


class AnticipationScores(AlignmentScores):
    version, metrics = 1, {"anticipation": METRICS["anticipation"]}
    metric: Literal["anticipation"] = "anticipation"
    """It tells this stage's key from that of HR's."""

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        system, aligner = stored_system(workspace.inputs), self._open_aligner(workspace)
        yield self.scored(workspace, *anticipation_statistics(system, aligner, self.name))


class PluginScores(StageSpec):
    kind, version, inputs = "scoring", 2, ("decoding", "text", "metric")
    gpu = True
    name: str
    metric: AnyMetric

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        name, system = self.name, stored_system(workspace.inputs)
        metric = load_object(self.metric.type)(self.metric, gpu=bool(workspace.gpus))
        outputs = [t.text for t in system.translations]
        values = list(metric.score(system.sources, outputs, system.references))
        if len(values) != len(outputs) or not all(v is None or math.isfinite(v) for v in values):
            raise InputError(
                f"the metric {name} gave {len(values)} values for {len(outputs)} sentences; "
                "return a finite number, or None, for each"
            )
        scores = write_scores(workspace.out, {name: mean_of(values)}, {name: Metric(name, None)})
        revision = metric.revision if isinstance(metric, Comet) else None
        yield Progress(metrics=scores, notes={"comet_model": revision} if revision else {})
