"""The `training` stage of the `kd_simt` recipe."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from simtune.recipe import Progress, Stage, Workspace
from simtune_trainables.data.corpus import corpus_stage
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import text_stage, validation_stage
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.kd_simt.settings import (
    Distillation,
    KDSettings,
    LateAttribution,
    Terms,
    Training,
)
from simtune_trainables.networks.settings import Shape
from simtune_trainables.plugins import code_of
from simtune_trainables.policies.settings import AnyPolicy, OfflineSettings
from simtune_trainables.stages import Input, optional
from simtune_trainables.training.settings import AS_EFFECTIVE, TrainingSpec

if TYPE_CHECKING:
    from simtune_trainables.training.trainer import Trainer


class KDTraining(TrainingSpec):
    kind, version = "training", 1
    inputs = ("corpus", "train", "valid", "teacher", "policy", "loss.*")
    seed: int
    model: Shape
    policy: AnyPolicy
    train: Annotated[Training, AS_EFFECTIVE]
    attribution: LateAttribution | None = optional()
    kd: Terms | None = optional()

    def trainer(self, workspace: Workspace) -> "Trainer":
        from simtune_trainables.data.batches import BatchStream
        from simtune_trainables.device import prepare_device, seed_torch
        from simtune_trainables.kd_simt.objective import DistillationObjective
        from simtune_trainables.models.model import Model, open_model
        from simtune_trainables.models.translator import Translator
        from simtune_trainables.networks.layers import compile_blocks
        from simtune_trainables.networks.transformer import Transformer
        from simtune_trainables.training.objective import Objective
        from simtune_trainables.training.trainer import Trainer
        from simtune_trainables.training.validation import Validation

        device, corpus = prepare_device(workspace.cpus, workspace.gpus), workspace.inputs["corpus"]
        seed, train, tokenizer = self.seed, self.train, Vocabularies.open(corpus)
        seed_torch(seed, "student weights")
        student = Translator(Transformer(self.model, tokenizer), self.policy).to(device)
        objective = Objective(student, self.attribution)
        if self.kd:
            seed_torch(seed, "teacher weights")
            if self.kd.teacher == "joint":
                teacher = Translator(Transformer(self.model, tokenizer), OfflineSettings())
            else:
                teacher = open_model(workspace.inputs["teacher"], device).translator
            objective = DistillationObjective(
                student, teacher.to(device), self.kd, self.attribution
            )
        if train.compile:
            compile_blocks(objective)
        validation = Validation(workspace, train.valid_sentences, entropy=bool(self.attribution))
        batches = BatchStream(Corpus(corpus), train.batch_tokens, seed)
        return Trainer(objective, batches, lambda: validation(Model.of(student)), train, seed)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import Model

        trainer = self.trainer(workspace)
        yield from trainer.run(workspace.resume)
        Model.of(trainer.objective.student).save(workspace.out)


def training_stage(settings: KDSettings, seed: int) -> Stage:
    data, kd, policy = settings.data, settings.effective_distillation(), settings.policy
    inputs: dict[str, Input] = {
        "corpus": corpus_stage(data),
        "train": text_stage(data.training, data),
        "valid": validation_stage(data),
        "policy": code_of(policy.type),
        **{f"loss.{name}": code_of(loss.type) for name, loss in (kd.losses if kd else {}).items()},
    }
    if kd and kd.teacher == "frozen":
        # Exactly the offline model of these settings, so a sweep that has one trains it once.
        plain = {
            "policy": OfflineSettings(),
            "kd": Distillation(enabled=False),
            "attribution": LateAttribution(),
        }
        inputs["teacher"] = training_stage(settings.model_copy(update=plain), seed)
    attribution = settings.attribution if settings.attribution.weight else None
    return KDTraining(
        seed=seed,
        model=settings.model,
        policy=policy,
        train=settings.train,
        attribution=attribution,
        kd=kd,
    ).stage(**inputs)
