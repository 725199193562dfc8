"""Validation during training: the same streaming decoder and metrics as in evaluation."""

from simtune.recipe import corpus_scores
from simtune_trainables.data.parallel import ParallelText, join_pieces
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.text import translate
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.quality import default_tokenizer
from simtune_trainables.metrics.sentences import SystemOutput, aligner_statistics, output_statistics
from simtune_trainables.metrics.stages import aligner_of
from simtune_trainables.models.translator import TrainedModel


class Validation:
    def __init__(self, valid: ParallelText, train: ParallelText, sentences: int) -> None:
        sides = range(valid.references + 1)
        self._lines = [spread(valid.lines(side), valid.length, sentences) for side in sides]
        self._text = [[join_pieces(line, valid.marker) for line in side] for side in self._lines]
        # Its own, and not an input, so that choosing another for the results retrains nothing.
        self._aligner = aligner_of(train)

    def __call__(self, model: TrainedModel) -> dict[str, float]:
        """Every metric, at the policy's default latency."""
        latency = model.translator.policy.settings.default_latency()
        translations = translate(model, self._lines[0], latency, self._lines[1])
        units = model.vocabularies.source.unit, model.vocabularies.target.unit
        system = SystemOutput(self._text[0], translations, self._text[1:], *units)
        statistics, _ = output_statistics(system, False, default_tokenizer(units[1] == "character"))
        return corpus_scores(statistics | aligner_statistics(system, self._aligner), METRICS)
