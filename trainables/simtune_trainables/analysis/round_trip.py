"""BLEU without references: translate the outputs back, and score them against the sources."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simtune.recipe import (
    InputError,
    Metric,
    Progress,
    SettingError,
    Stage,
    Workspace,
    write_details,
)
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.decoding.stage import open_inputs
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.quality import bleu, bleu_statistics
from simtune_trainables.metrics.settings import Measures
from simtune_trainables.metrics.tokenizers import BleuIn
from simtune_trainables.models.reference import ModelReference
from simtune_trainables.models.usage import Usage

_METRIC = Metric(
    "Round-trip BLEU",
    "max",
    bleu,
    role="quality_estimate",
    judges=("model",),
    margin=1,
    meaning="the BLEU against the source of the output when it is translated back",
    bounds=(0, 100),
)


class RoundTrip(Analysis, BleuIn):
    analysis: str = "round_trip"
    version, inputs = 2, ("model", "text", "decoding")
    metrics = {"bleu_round_trip": _METRIC}

    @classmethod
    def keys(cls) -> dict[str, tuple[Any, Any]]:
        return {"round_trip": (ModelReference | None, None)}  # a model of the opposite direction

    @classmethod
    def reported(cls, evaluate: Measures) -> Mapping[str, Metric]:
        if cls.given(evaluate):
            return cls.metrics
        if any(cls.name() in name for name in (*evaluate.metrics, *evaluate.analyses)):
            raise SettingError("round_trip", "missing; name a model of the opposite direction")
        return {}

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        if not (reverse := cls.given(subject.evaluate)):
            return None
        model, spec = reverse.stage(*reversed(subject.data.languages)), cls(**subject.bleu(0))
        return spec.stage(model=model, text=subject.text, decoding=subject.decoding)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.decoding.fit import length_problem
        from simtune_trainables.decoding.text import check_direction, translate

        reverse, text = open_inputs(workspace)
        if reverse.tokenizer.marker:
            raise InputError(
                "evaluate.round_trip: this model expects text that is already split into pieces, "
                "and outputs are not; name a model that has its own SentencePiece vocabulary"
            )
        outputs = [t.text for t in read_translations(workspace.inputs["decoding"])]
        sources, latency = list(text.sentences(0)), reverse.latency(None)
        if text.references:
            check_direction(reverse, list(text.sentences(1)), sources, latency)
        # Each output is to become its source again, so the caps must leave room for that.
        pairs, encode = zip(outputs, sources, strict=True), reverse.tokenizer.encode
        lengths = [(len(encode(output, 0)), len(encode(s, 1))) for output, s in pairs if output]
        reverse = replace(reverse, usage=Usage(reverse.usage.caps.fitting(lengths)))
        # A runaway output that the model cannot read gives nothing back.
        readable = ["" if length_problem(reverse, output) else output for output in outputs]
        back = [t.text for t in translate(reverse, readable, latency)]
        rows, _ = bleu_statistics(back, [sources], *self.bleu_options(sources))
        write_details(workspace.out, {"round_trip": back})
        yield self.scored(workspace, {"bleu_round_trip": np.array(rows, dtype=np.float64)})
