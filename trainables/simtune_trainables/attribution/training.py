"""The stages that the `attribution` recipe adds."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.attribution.settings import FineTuning
from simtune_trainables.data.batches import BatchStream, by_length
from simtune_trainables.data.corpus import Corpus, encode_corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.decoding.fit import check_lengths, check_letters
from simtune_trainables.device import prepare_device
from simtune_trainables.models.any import AnyModel, open_model
from simtune_trainables.models.translator import TrainedModel
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.trainer import Trainer
from simtune_trainables.training.validation import Validation


def build_pairs(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    """A `corpus` in the pieces of an existing model."""
    coder = open_model(workspace.inputs["model"], torch.device("cpu")).vocabularies
    text = ParallelText.open(workspace.inputs["text"])
    yield Progress(notes=encode_corpus(text, coder, settings, workspace.out))


def _schedule(settings: Mapping[str, Any], corpus: Corpus) -> FineTuning:
    """With any `epochs` turned into updates."""
    train = FineTuning(**settings["train"])
    if not train.epochs:
        return train
    epoch = len(by_length(corpus.lengths.max(axis=1).tolist(), train.batch_tokens))
    updates = min(train.updates, -(-train.epochs * epoch // train.accumulate))
    if updates < (train.warmup or 0):
        raise InputError(
            f"train.epochs ends the training after {updates:,} updates, inside its warm-up of "
            f"{train.warmup:,}, so it would never reach train.lr; lower train.warmup"
        )
    return FineTuning(**train.model_copy(update={"updates": updates}).effective())


def check_epochs(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    _schedule(settings, Corpus(workspace.inputs["corpus"]))
    yield Progress()


def _check_text(model: AnyModel, corpus: Corpus, workspace: Workspace) -> None:
    valid, train = (ParallelText.open(workspace.inputs[name]) for name in ("valid", "train"))
    if model.positions and (longest := corpus.lengths.max()) > model.positions:
        marks = max(len(model.vocabularies.framed([], side)) for side in (0, 1))
        raise InputError(
            f"data.train has a sentence of {longest:,} pieces, and this model's limit is "
            f"{model.positions:,}; set data.max_length to {model.positions - marks}"
        )
    check_lengths(model, valid.lines(0), "data.valid")
    check_letters(model, train)


def create_trainer(settings: Mapping[str, Any], workspace: Workspace, model: AnyModel) -> Trainer:
    corpus = Corpus(workspace.inputs["corpus"])
    seed, train = settings["seed"], _schedule(settings, corpus)
    _check_text(model, corpus, workspace)
    # Not the base's own order, whose first batches it would otherwise see again.
    batches = BatchStream(corpus, train.batch_tokens, seed + 2**32)
    validation = Validation(workspace, train.valid_sentences, entropy=True)
    # The curves belong to the training's key, and they have no marks for unknown pieces.
    validated = model if isinstance(model, TrainedModel) else model.unmarked()
    objective = Objective(model.translator, settings.get("attribution"))
    return Trainer(objective, batches, lambda: validation(validated), train, seed, settled=True)


def build_fine_tuning(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    device = prepare_device(workspace.cpus, workspace.gpus)
    model = open_model(workspace.inputs["base"], device, settings["dropout"])
    yield from create_trainer(settings, workspace, model).run(workspace.resume)
    model.save(workspace.out)
