"""S_fluency (KD-SiMT, section 5): how likely a language model finds the outputs.

The language model is a translator whose source is always empty. It has pieces of its own, so that
one judge serves systems with any vocabulary.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from simtune.recipe import Progress, Workspace, write_scores
from simtune_trainables.analysis.catalogue import FLUENCY
from simtune_trainables.data.batches import Batch, BatchStream, by_length, pad
from simtune_trainables.data.corpus import Corpus
from simtune_trainables.data.encoded import write_pairs
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.text import spread
from simtune_trainables.data.vocabulary import EOS, Vocabularies, learn_pieces
from simtune_trainables.decoding.translation import read_translations
from simtune_trainables.device import prepare_device
from simtune_trainables.models.translator import TrainedModel, Translator
from simtune_trainables.policies.base import Lesson
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.schedule import seed_torch
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer

_SEED, _MOST_SENTENCES, _MOST_PIECES, _BATCH_TOKENS = 1, 1_000_000, 200, 2048


def build_language_model(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    device = prepare_device(workspace.cpus, workspace.gpus)
    text, train = ParallelText.open(workspace.inputs["text"]), Train(**settings["train"])
    lines = spread(text.sentences(1), text.length, _MOST_SENTENCES)
    subwords = SentencePiece(
        size=settings["pieces"], coverage=0.9995 if text.unit(1) == "character" else 1
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "vocabulary")
        pieces = learn_pieces(lines, subwords.model_dump(), by_character=False)
        Vocabularies.write(folder, [pieces], ["word", text.unit(1)], None)
        coder = Vocabularies.open(folder)
        targets = (coder.encode(line, 1) for line in lines)
        write_pairs((([EOS], t) for t in targets if 1 < len(t) <= _MOST_PIECES), folder.parent)
        seed_torch(_SEED, "language model weights")
        shape = settings["model"] | {"encoder_layers": 1}
        model = Translator.create({"model": shape, "policy": {"type": "offline"}}, coder).to(device)
        batches = BatchStream(Corpus(folder.parent), train.batch_tokens, _SEED)
        yield from Trainer(Objective(model), batches, None, train, _SEED).run(workspace.resume)
        TrainedModel(model, coder, folder).save(workspace.out)


@torch.no_grad()
def log_probabilities(model: TrainedModel, sentences: Sequence[str]) -> list[float]:
    """Of each whole sentence, its end included."""
    targets = [model.vocabularies.encode(sentence, 1) for sentence in sentences]
    lengths, totals = list(map(len, targets)), np.zeros(len(targets))
    for group in by_length(lengths, _BATCH_TOKENS):
        batch = Batch(pad([[EOS]] * len(group)), pad([targets[i] for i in group]))
        batch = batch.to(model.translator.device)
        [result] = model.translator.train_pass(batch, Lesson()).passes
        pieces = result.log_probs.gather(1, batch.target_pieces[:, None])[:, 0]
        totals[group] = [float(each.sum()) for each in pieces.split([lengths[i] for i in group])]
    return list(totals)


def build_fluency(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    device = prepare_device(workspace.cpus, workspace.gpus)
    model = TrainedModel.open(workspace.inputs["language_model"], device)
    outputs = read_translations(workspace.inputs["decoding"])
    totals = log_probabilities(model, [translation.text for translation in outputs])
    statistics = {"s_fluency": np.column_stack([totals, np.ones(len(totals))])}
    yield Progress(metrics=write_scores(workspace.out, statistics, FLUENCY))
