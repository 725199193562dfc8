"""Validation during training: the same streaming decoder as in evaluation, and a fixed yardstick.

These scores choose the weights that early stopping keeps, and pruning compares them between
trainings of any age. So they belong to the training's key: a change in how one is measured needs a
new version of every training. That is why they keep to rules of their own for BLEU's tokeniser,
for HR's links and for what latency counts. No result is measured with these.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import regex
from numpy.typing import NDArray

from simtune._shared import corpus_scores
from simtune.recipe import Workspace, ratio
from simtune_trainables.data.parallel import ParallelText, join_pieces
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import Unit, characters_in
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.alignment import aligner_statistics, link_statistics, train_aligner
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.entropy import entropy_statistics
from simtune_trainables.metrics.ibm2 import Aligner, prior
from simtune_trainables.metrics.sentences import latency_statistics, output_statistics
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.models.model import Model
from simtune_trainables.policies.settings import Latency

_NULL = 0.2
_NOT_LATIN_OR_HAN = r"[^\P{L}\p{Latin}\p{Han}]"


class Validation:
    """It reads a training's inputs `valid` and `train`. `entropy` adds an estimate of that."""

    def __init__(self, workspace: Workspace, sentences: int, entropy: bool) -> None:
        valid, train = (ParallelText.open(workspace.inputs[name]) for name in ("valid", "train"))
        self._entropy, self._curves = entropy, workspace.curves
        sides = range(valid.references + 1)
        self._lines = [spread(valid.lines(side), valid.length, sentences) for side in sides]
        self._text = [[join_pieces(line, valid.marker) for line in side] for side in self._lines]
        # Its own, and not an input, so that choosing another for the results retrains nothing.
        self._aligner = train_aligner(
            train.sentences(0), train.sentences(1), train.length, math.inf
        )

    def __call__(self, model: Model) -> dict[str, float]:
        """Every metric at the policy's default latency, and at any other that a pruner follows."""
        model = replace(model, tokenizer=model.tokenizer.for_validation())
        scores = self._at(model, model.latency(None))
        for curve, latency in self._curves.items():
            found = self._at(model, model.latency(latency)).items()
            scores |= {f"{curve.removeprefix('valid/')}/{name}": value for name, value in found}
        return scores

    def _at(self, model: Model, latency: Latency) -> dict[str, float]:
        translations = translate(model, self._lines[0], latency, self._lines[1])
        units = model.tokenizer.units
        system = SystemOutput(self._text[0], translations, self._text[1:], *units)
        scores = yardstick(system, self._aligner)
        if self._entropy:
            pairs = list(zip(*self._lines[:2], strict=True))
            entropy = ratio(
                entropy_statistics(model, pairs, latency, "auto", 1).sum(axis=0).tolist()
            )
            scores |= {} if entropy is None else {"attribution_entropy": entropy}
        return scores


def yardstick(system: SystemOutput, aligner: Aligner) -> dict[str, float]:
    pairs = zip(system.translations, system.words, strict=True)
    timed = [replace(t, capped=None, delays=_delays(t, w, system.target_unit)) for t, w in pairs]
    system = replace(system, translations=timed)
    aligner = _strict(aligner)
    tokenizer = _tokenizer(system.target_unit, system.references[0])
    statistics = (
        output_statistics(system, False, tokenizer)[0]
        | latency_statistics(system.unit_timings())
        | link_statistics(system, aligner.align_all(system.source_words, system.words))
        | aligner_statistics(system, aligner)
    )
    return {"bleu": 0.0, "chrf": 0.0} | corpus_scores(statistics, METRICS)


@functools.lru_cache(maxsize=1)
def _strict(aligner: Aligner) -> Aligner:
    """The same one each time, since it remembers its links."""
    return replace(aligner, weighing=by_prior)


def _delays(translation: Translation, words: Sequence[str], unit: Unit) -> list[float]:
    """A character counts as written with its own piece, even if a vowel sign may still follow."""
    times = zip(words, translation.seen or [], translation.delays or [], strict=True)
    return [s if unit == "character" and characters_in(w, unit) else d for w, s, d in times]


def _tokenizer(unit: Unit, references: Sequence[str]) -> str:
    """A model writes the units that it learnt, so words can be compared as they are."""
    text = "".join(references[:1000])
    han, others = (len(regex.findall(scripts, text)) for scripts in (r"\p{Han}", _NOT_LATIN_OR_HAN))
    return "13a" if unit == "word" else "zh" if han > 20 * others else "char"


def by_prior(
    rows: range, source_length: int, target_length: int
) -> tuple[range, NDArray[np.float64]]:
    """It is stricter with long sentences, but all trainings of a search get the same ones."""
    return range(source_length), (1 - _NULL) / _NULL * prior(rows, source_length, target_length)
