"""The `aligner` and `scoring` stages."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from simtune.recipe import Progress, Workspace, write_scores
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import Unit, split_units, unit_of
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.quality import default_tokenizer
from simtune_trainables.metrics.sentences import SystemOutput, aligner_statistics, output_statistics

ALIGNER_PAIRS = 50_000


def train_aligner(sources: list[str], targets: list[str]) -> Aligner:
    source_unit, target_unit = unit_of(sources), unit_of(targets)
    return Aligner.train(
        (split_units(source, source_unit), split_units(target, target_unit))
        for source, target in zip(sources, targets, strict=True)
    )


def aligner_of(text: ParallelText) -> Aligner:
    sources, targets = (spread(text.sentences(side), text.length, ALIGNER_PAIRS) for side in (0, 1))
    return train_aligner(sources, targets)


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
        read_translations(decoding / "translations.jsonl"),
        [list(text.sentences(side)) for side in range(1, text.references + 1)],
        source_unit,
        target_unit,
    )


def build_output_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    system = stored_system(workspace.inputs)
    tokenize = settings["tokenize"] or default_tokenizer(
        system.target_unit == "character", settings["language"]
    )
    statistics, signatures = output_statistics(system, settings["lowercase"], tokenize)
    scores = write_scores(workspace.out, statistics, METRICS)
    notes = {f"{name}_signature": text for name, text in signatures.items()}
    yield Progress(metrics=scores, notes=notes)


def build_alignment_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    statistics = aligner_statistics(
        stored_system(workspace.inputs), Aligner.open(workspace.inputs["aligner"])
    )
    yield Progress(metrics=write_scores(workspace.out, statistics, METRICS))
