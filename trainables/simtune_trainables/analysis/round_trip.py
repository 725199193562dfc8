"""BLEU without references: translate the outputs back, and score them against the sources."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simtune.recipe import InputError, Progress, Workspace, write_details, write_scores
from simtune_trainables.analysis.catalogue import ROUND_TRIP
from simtune_trainables.analysis.common import open_inputs
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.metrics.quality import bleu_statistics, tokenizer_of
from simtune_trainables.models.translator import TrainedModel


def build_round_trip(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    reverse, text = open_inputs(workspace)
    if isinstance(reverse, TrainedModel) and reverse.vocabularies.source.marker:
        raise InputError(
            "evaluate.round_trip: this model expects text that is already split into pieces, and "
            "outputs are not; name a model that has its own SentencePiece vocabulary"
        )
    outputs = [t.text for t in read_translations(workspace.inputs["decoding"])]
    back = [t.text for t in translate(reverse, outputs, reverse.latency(None))]
    tokenize = tokenizer_of(settings, text.unit(0))
    rows, _ = bleu_statistics(back, [list(text.sentences(0))], settings["lowercase"], tokenize)
    write_details(workspace.out, {"round_trip": back})
    statistics = {"bleu_round_trip": np.array(rows, dtype=np.float64)}
    yield Progress(metrics=write_scores(workspace.out, statistics, ROUND_TRIP))
