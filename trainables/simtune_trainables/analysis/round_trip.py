"""BLEU without references: translate the outputs back, and score them against the sources."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simtune.recipe import InputError, Progress, Workspace, write_details, write_scores
from simtune_trainables.analysis.catalogue import ROUND_TRIP
from simtune_trainables.analysis.common import open_inputs
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.text import check_direction, translate
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.quality import bleu_statistics
from simtune_trainables.metrics.tokenizers import tokenizer_of
from simtune_trainables.models.translator import TrainedModel


def build_round_trip(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    reverse, text = open_inputs(workspace)
    if isinstance(reverse, TrainedModel) and reverse.vocabularies.source.marker:
        raise InputError(
            "evaluate.round_trip: this model expects text that is already split into pieces, and "
            "outputs are not; name a model that has its own SentencePiece vocabulary"
        )
    outputs = [t.text for t in read_translations(workspace.inputs["decoding"])]
    coder, sources, latency = reverse.vocabularies, list(text.sentences(0)), reverse.latency(None)
    if text.references:
        check_direction(reverse, list(text.sentences(1)), sources, latency)
    # Each output is to become its source again, so the caps must leave room for that.
    pairs = zip(outputs, sources, strict=True)
    lengths = [(len(coder.encode(o, 0)), len(coder.encode(s, 1))) for o, s in pairs if o]
    reverse = replace(reverse, caps=reverse.caps.fitting(lengths))
    # A runaway output that the model cannot read gives nothing back.
    readable = ["" if length_problem(reverse, output) else output for output in outputs]
    back = [t.text for t in translate(reverse, readable, latency)]
    tokenize = tokenizer_of(settings, sources)
    rows, _ = bleu_statistics(back, [sources], settings["lowercase"], tokenize)
    write_details(workspace.out, {"round_trip": back})
    statistics = {"bleu_round_trip": np.array(rows, dtype=np.float64)}
    yield Progress(metrics=write_scores(workspace.out, statistics, ROUND_TRIP))
