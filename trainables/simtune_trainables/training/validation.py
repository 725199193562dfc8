"""Validation during training: the same streaming decoder and metrics as in evaluation."""

from simtune._shared import corpus_scores
from simtune.recipe import Workspace
from simtune_trainables.analysis.entropy import entropy_statistics
from simtune_trainables.data.parallel import ParallelText, join_pieces
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.text import translate
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.quality import tokenizer_for
from simtune_trainables.metrics.sentences import SystemOutput, aligner_statistics, output_statistics
from simtune_trainables.metrics.stages import aligner_of
from simtune_trainables.models.any import AnyModel


class Validation:
    """It reads a training's inputs `valid` and `train`. `entropy` adds an estimate of that."""

    def __init__(self, workspace: Workspace, sentences: int, entropy: bool) -> None:
        valid, train = (ParallelText.open(workspace.inputs[name]) for name in ("valid", "train"))
        self._entropy = entropy
        sides = range(valid.references + 1)
        self._lines = [spread(valid.lines(side), valid.length, sentences) for side in sides]
        self._text = [[join_pieces(line, valid.marker) for line in side] for side in self._lines]
        # Its own, and not an input, so that choosing another for the results retrains nothing.
        self._aligner = aligner_of(train)

    def __call__(self, model: AnyModel) -> dict[str, float]:
        """Every metric, at the policy's default latency."""
        latency = model.latency(None)
        translations = translate(model, self._lines[0], latency, self._lines[1])
        units = model.vocabularies.units
        system = SystemOutput(self._text[0], translations, self._text[1:], *units)
        statistics, _ = output_statistics(system, False, tokenizer_for(units[1], self._text[1]))
        if self._entropy:
            pairs = list(zip(*self._lines[:2], strict=True))
            statistics["attribution_entropy"] = entropy_statistics(model, pairs, latency, "auto", 1)
        return corpus_scores(statistics | aligner_statistics(system, self._aligner), METRICS)
