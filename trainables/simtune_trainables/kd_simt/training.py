"""The `training` stage of the `kd_simt` recipe."""

from collections.abc import Iterator, Mapping
from typing import Any

from simtune.recipe import Progress, Workspace
from simtune_trainables.data.batches import BatchStream
from simtune_trainables.data.corpus import Corpus
from simtune_trainables.device import prepare_device
from simtune_trainables.kd_simt.objective import DistillationObjective
from simtune_trainables.kd_simt.settings import Training
from simtune_trainables.models.layers import compile_blocks
from simtune_trainables.models.translator import TrainedModel, Translator
from simtune_trainables.policies.settings import OfflineSettings
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.schedule import seed_torch
from simtune_trainables.training.trainer import Trainer
from simtune_trainables.training.validation import Validation


def create_trainer(settings: Mapping[str, Any], workspace: Workspace, corpus: Corpus) -> Trainer:
    device = prepare_device(workspace.cpus, workspace.gpus)
    seed, train, kd = settings["seed"], Training(**settings["train"]), settings.get("kd")
    seed_torch(seed, "student weights")
    student = Translator.create(settings, corpus.vocabularies).to(device)
    attribution = settings.get("attribution")
    objective = Objective(student, attribution)
    if kd is not None:
        seed_torch(seed, "teacher weights")
        if kd["teacher"] == "joint":
            teacher = Translator(student.shape, student.sizes, OfflineSettings()).to(device)
        else:
            teacher = TrainedModel.open(workspace.inputs["teacher"], device).translator
        objective = DistillationObjective(student, teacher, kd, attribution)
    if train.compile:
        compile_blocks(objective)
    validation = Validation(workspace, train.valid_sentences, entropy=attribution is not None)
    model = TrainedModel(student, corpus.vocabularies)
    batches = BatchStream(corpus, train.batch_tokens, seed)
    return Trainer(objective, batches, lambda: validation(model), train, seed)


def build_training(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    corpus = Corpus(workspace.inputs["corpus"])
    trainer = create_trainer(settings, workspace, corpus)
    yield from trainer.run(workspace.resume)
    student = trainer.objective.student
    assert isinstance(student, Translator)
    TrainedModel(student, corpus.vocabularies, corpus.vocabulary_folder).save(workspace.out)
