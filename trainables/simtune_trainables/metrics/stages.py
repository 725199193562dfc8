"""The `aligner` and `scoring` stages."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from simtune._shared import load_object
from simtune.recipe import InputError, Metric, Progress, Workspace, write_details, write_scores
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.units import Unit, unsegmented
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.alignment import (
    AnyAligner,
    Judgement,
    judge,
    read_stored_links,
    train_aligner,
)
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.comet import Comet
from simtune_trainables.metrics.detokenized import like_references
from simtune_trainables.metrics.hallucination import unaligned
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.sentences import SystemOutput, mean_of, output_statistics
from simtune_trainables.metrics.tokenizers import tokenizer_of


def build_aligner(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    text = ParallelText.open(workspace.inputs["text"])
    train_aligner(text.sentences(0), text.sentences(1), text.length).save(workspace.out)
    yield Progress()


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


def build_output_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    system = stored_system(workspace.inputs)
    tokenize = tokenizer_of(settings, system.references[0] if system.references else ())
    statistics, notes = output_statistics(system, settings["lowercase"], tokenize)
    scores = write_scores(workspace.out, statistics, METRICS)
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
    yield Progress(metrics=scores, notes=notes)


def build_alignment_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    system = stored_system(workspace.inputs)
    if "aligner" in workspace.inputs:
        found = judge(system, _open_aligner(settings["aligner"], workspace), settings.get("name"))
    else:
        found = Judgement.of(system, read_stored_links(workspace.inputs["decoding"]))
    if found.links is not None:
        write_details(workspace.out, {"unaligned": list(map(unaligned, system.words, found.links))})
    scores = write_scores(workspace.out, found.statistics, METRICS)
    yield Progress(metrics=scores, notes=found.notes)


def _open_aligner(kind: str, workspace: Workspace) -> AnyAligner:
    folder = workspace.inputs["aligner"]
    if kind == "ibm2":
        return Aligner.open(folder)
    from simtune_trainables.device import prepare_device
    from simtune_trainables.metrics.mbert import EmbeddingAligner

    return EmbeddingAligner(folder, prepare_device(workspace.cpus, workspace.gpus))


def build_plugin_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    name, kind = settings["name"], load_object(settings["metric"]["type"])
    metric = kind(kind.Settings(**settings["metric"]), gpu=bool(workspace.gpus))
    system = stored_system(workspace.inputs)
    values = list(
        metric.score(system.sources, [t.text for t in system.translations], system.references)
    )
    if len(values) != len(system.sources) or not all(v is None or math.isfinite(v) for v in values):
        raise InputError(
            f"the metric {name} gave {len(values)} values for {len(system.sources)} sentences; "
            "return a finite number, or None, for each"
        )
    scores = write_scores(workspace.out, {name: mean_of(values)}, {name: Metric(name, None)})
    revision = metric.revision if isinstance(metric, Comet) else None
    yield Progress(metrics=scores, notes={"comet_model": revision} if revision else {})
