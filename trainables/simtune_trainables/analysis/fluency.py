"""S_fluency (KD-SiMT, section 5): how likely a language model finds the outputs.

The language model is a translator whose source is always empty. It has pieces of its own, so that
one judge serves systems with any vocabulary.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simtune.recipe import Metric, Progress, Stage, Workspace
from simtune_trainables.analysis.base import Analysis
from simtune_trainables.analysis.budget import (
    BATCH_TOKENS,
    MOST_PIECES,
    MOST_SENTENCES,
    SEED,
    Budget,
)
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.text import spread
from simtune_trainables.data.tokenizer import EOS
from simtune_trainables.data.vocabulary import Vocabularies, learn_pieces
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.networks.settings import PRESETS, Shape
from simtune_trainables.policies.settings import OfflineSettings
from simtune_trainables.training.settings import TrainingSpec

_METRIC = Metric(
    "S_fluency",
    "max",
    beside=("length_ratio",),
    judges=("language_model",),
    component=3,
    guard="bleu",
    spelt="fluency",
    meaning="the mean log-probability that a language model gives to the outputs",
    bounds=(None, 0),
)


class LanguageModel(TrainingSpec):
    kind, version, inputs = "language_model", 1, ("text",)
    model: Shape
    pieces: int

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.device import prepare_device, seed_torch
        from simtune_trainables.models.model import Model
        from simtune_trainables.models.translator import Translator
        from simtune_trainables.networks.transformer import Transformer
        from simtune_trainables.training.trainer import fit

        device = prepare_device(workspace.cpus, workspace.gpus)
        text = ParallelText.open(workspace.inputs["text"])
        lines, unit = spread(text.sentences(1), text.length, MOST_SENTENCES), text.unit(1)
        subwords = SentencePiece(size=self.pieces, coverage=0.9995 if unit == "character" else 1)
        with tempfile.TemporaryDirectory() as scratch:
            pieces = [learn_pieces(lines, subwords)]
            tokenizer = Vocabularies.write(Path(scratch), pieces, ["word", unit], None)
            targets = (tokenizer.encode(line, 1) for line in lines)
            pairs = (([EOS], target) for target in targets if 1 < len(target) <= MOST_PIECES)
            seed_torch(SEED, "language model weights")
            network = Transformer(self.model.model_copy(update={"encoder_layers": 1}), tokenizer)
            translator = Translator(network, OfflineSettings()).to(device)
            yield from fit(translator, pairs, self.train, SEED, workspace.resume)
            Model.of(translator).save(workspace.out)


class Fluency(Analysis):
    analysis: str = "fluency"
    version, inputs = 2, ("language_model", "decoding")
    metrics = {"s_fluency": _METRIC}

    @classmethod
    def keys(cls) -> dict[str, tuple[Any, Any]]:
        return {"language_model": (Budget, Budget())}

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        budget = cls.given(subject.evaluate)
        judge = LanguageModel(pieces=PRESETS[budget.preset]["pieces"], **budget.settings())
        trained = judge.stage(text=subject.training_text)
        return cls().stage(language_model=trained, decoding=subject.decoding)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.data.batches import Batch, by_length, pad
        from simtune_trainables.decoding.greedy import forced
        from simtune_trainables.models.model import open_input

        model = open_input(workspace, "language_model")
        outputs = read_translations(workspace.inputs["decoding"])
        targets = [model.tokenizer.encode(output.text, 1) for output in outputs]
        statistics = np.ones((len(targets), 2))
        for group in by_length(list(map(len, targets)), BATCH_TOKENS):
            batch = Batch(pad([[EOS]] * len(group)), pad([targets[i] for i in group]))
            pieces = forced(model.translator, batch.to(model.translator.device), None)
            statistics[group, 0] = pieces.sum(dim=1).tolist()
        yield self.scored(workspace, {"s_fluency": statistics})
