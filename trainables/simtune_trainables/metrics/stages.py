"""The `aligner` and `scoring` stages."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from simtune._shared import load_object
from simtune.recipe import InputError, Metric, Progress, Workspace, write_details, write_scores
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import Unit, split_units, unit_of
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.external import read_links
from simtune_trainables.metrics.hallucination import unaligned
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.quality import tokenizer_of
from simtune_trainables.metrics.sentences import (
    AnyAligner,
    SystemOutput,
    aligner_statistics,
    link_statistics,
    mean_of,
    output_statistics,
)

ALIGNER_PAIRS = 50_000


def train_aligner(sources: Iterable[str], targets: Iterable[str], length: int) -> Aligner:
    """On a sample that is spread over the `length` pairs."""
    sides = [spread(side, length, ALIGNER_PAIRS) for side in (sources, targets)]
    source_unit, target_unit = map(unit_of, sides)
    aligner = Aligner.train(
        (split_units(source, source_unit), split_units(target, target_unit))
        for source, target in zip(*sides, strict=True)
    )
    return replace(aligner, units=(source_unit, target_unit))


@functools.lru_cache(maxsize=1)
def aligner_of(text: ParallelText) -> Aligner:
    return train_aligner(text.sentences(0), text.sentences(1), text.length)


def build_aligner(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    aligner = aligner_of(ParallelText.open(workspace.inputs["text"]))
    aligner.save(workspace.out)
    yield Progress(notes={"aligner": f"IBM-2, trained on {aligner.sentences} pairs"})


def stored_system(inputs: Mapping[str, Path]) -> SystemOutput:
    """From the inputs of a `scoring` stage."""
    text, decoding = ParallelText.open(inputs["text"]), inputs["decoding"]
    source_unit, target_unit = cast(list[Unit], (decoding / "units.txt").read_text().split())
    return SystemOutput(
        list(text.sentences(0)),
        read_translations(decoding),
        [list(text.sentences(side)) for side in range(1, text.references + 1)],
        source_unit,
        target_unit,
    )


def build_output_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    system = stored_system(workspace.inputs)
    tokenize = tokenizer_of(settings, system.target_unit)
    statistics, signatures = output_statistics(system, settings["lowercase"], tokenize)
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
    notes = {f"{name}_signature": text for name, text in signatures.items()}
    yield Progress(metrics=scores, notes=notes)


def build_alignment_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    system, notes = stored_system(workspace.inputs), {}
    if "links" in workspace.inputs:
        links = read_links(workspace.inputs["links"], system)
        statistics, notes = link_statistics(system, links), {"aligner": "the system's own file"}
    else:
        aligner = _open_aligner(settings.get("aligner", "ibm2"), workspace)
        links = aligner.align_all(system.source_words, system.words)
        statistics = aligner_statistics(system, aligner, links)
    write_details(workspace.out, {"unaligned": list(map(unaligned, system.words, links))})
    yield Progress(metrics=write_scores(workspace.out, statistics, METRICS), notes=notes)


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
    yield Progress(
        metrics=write_scores(workspace.out, {name: mean_of(values)}, {name: Metric(name, None)})
    )
