"""The stages that the `attribution` recipe adds."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from simtune.recipe import Progress, Workspace
from simtune_trainables.attribution.settings import FineTuning
from simtune_trainables.data.batches import BatchStream, by_length
from simtune_trainables.data.corpus import Corpus, encode_corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.device import prepare_device
from simtune_trainables.models.any import AnyModel, open_model
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.trainer import Trainer
from simtune_trainables.training.validation import Validation


def build_pairs(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    """A `corpus` in the pieces of an existing model."""
    coder = open_model(workspace.inputs["model"], torch.device("cpu")).vocabularies
    text = ParallelText.open(workspace.inputs["text"])
    yield Progress(notes=encode_corpus(text, coder, settings, workspace.out))


def create_trainer(settings: Mapping[str, Any], workspace: Workspace, model: AnyModel) -> Trainer:
    seed, train = settings["seed"], FineTuning(**settings["train"])
    # Not the base's own order, whose first batches it would otherwise see again.
    corpus = Corpus(workspace.inputs["corpus"])
    batches = BatchStream(corpus, train.batch_tokens, seed + 2**32)
    if train.epochs:
        epoch = len(by_length(corpus.lengths.max(axis=1).tolist(), train.batch_tokens))
        updates = min(train.updates, -(-train.epochs * epoch // train.accumulate))
        train = FineTuning(**train.model_copy(update={"updates": updates}).effective())
    validation = Validation(workspace, train.valid_sentences, entropy=True)
    objective = Objective(model.translator, settings.get("attribution"))
    return Trainer(objective, batches, lambda: validation(model), train, seed, settled=True)


def build_fine_tuning(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    device = prepare_device(workspace.cpus, workspace.gpus)
    model = open_model(workspace.inputs["base"], device, settings["dropout"])
    yield from create_trainer(settings, workspace, model).run(workspace.resume)
    model.save(workspace.out)
