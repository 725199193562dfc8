"""The `training` stage of the `kd_simt` recipe, and the stages that it rests on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.corpus import corpus_stage
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import text_stage, validation_stage
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.kd_simt.distillation import Distillation, Terms
from simtune_trainables.kd_simt.pieces import OTHER_PIECES, same_pieces
from simtune_trainables.kd_simt.sequence import DistilledPairs, Translations
from simtune_trainables.kd_simt.settings import KDSettings, LateAttribution, Training
from simtune_trainables.models.adapter import Adapter
from simtune_trainables.models.reference import ModelReference
from simtune_trainables.networks.settings import Shape
from simtune_trainables.plugins import code_of
from simtune_trainables.policies.settings import AnyPolicy, OfflineSettings, PolicySettings
from simtune_trainables.stages import Input, optional
from simtune_trainables.training import warm_start
from simtune_trainables.training.settings import AS_EFFECTIVE, TrainingSpec

if TYPE_CHECKING:
    from simtune_trainables.models.lora import Lora
    from simtune_trainables.models.model import Model
    from simtune_trainables.models.translator import Translator
    from simtune_trainables.training.trainer import Trainer


class KDTraining(TrainingSpec):
    kind, version = "training", 1
    inputs = ("corpus", "pairs", "train", "valid", "base", "teacher", "*policy", "loss.*")
    seed: int
    model: Shape | None = optional()
    """None with a base."""
    policy: AnyPolicy
    train: Annotated[Training, AS_EFFECTIVE]
    attribution: LateAttribution | None = optional()
    kd: Terms | None = optional()
    dropout: float | None = optional()
    adapter: Adapter | None = optional()

    def trainer(self, workspace: Workspace) -> "Trainer":
        return self._prepare(workspace)[0]

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import Model

        trainer, lora = self._prepare(workspace)
        yield from trainer.run(workspace.resume)
        warm_start.save_trained(Model.of(trainer.objective.student), lora, workspace)

    def _prepare(self, workspace: Workspace) -> tuple["Trainer", "Lora | None"]:
        from simtune_trainables.data.batches import BatchStream
        from simtune_trainables.device import seed_torch
        from simtune_trainables.kd_simt.objective import DistillationObjective
        from simtune_trainables.kd_simt.passes import frozen_passes
        from simtune_trainables.models.model import Model
        from simtune_trainables.networks.layers import compile_blocks
        from simtune_trainables.training.objective import Objective
        from simtune_trainables.training.trainer import Trainer
        from simtune_trainables.training.validation import Validation

        seed, train, inputs = self.seed, self.train, workspace.inputs
        start = self._start(workspace)
        teacher = self._teacher(start, workspace) if self.kd else None
        student = start.translator
        if not self.model:
            seed_torch(seed, "student policy")
            student = start.under(self.policy).translator
        lora = warm_start.adapt(student.network, self.adapter, seed, "student")
        objective = Objective(student, self.attribution)
        if self.kd and teacher:
            name = "base" if self.kd.teacher == "base" else "teacher"
            passes = frozen_passes(workspace, name, train.compile)
            objective = DistillationObjective(student, teacher, self.kd, self.attribution, passes)
        if train.compile:
            compile_blocks(objective)
        validation = Validation(workspace, train.valid_sentences, entropy=bool(self.attribution))
        order = seed if self.model else seed + warm_start.OTHER_ORDER
        batches = BatchStream(
            Corpus(inputs.get("pairs") or inputs["corpus"]), train.batch_tokens, order
        )
        settled = not self.model and start.translator.policy.settings.type == self.policy.type
        trainer = Trainer(
            objective, batches, lambda: validation(Model.of(student)), train, seed, settled
        )
        return trainer, lora

    def _start(self, workspace: Workspace) -> "Model":
        """The student before its first update. A base still has the policy that it came with."""
        from simtune_trainables.models.model import Model, open_input

        if self.model:
            return Model.of(self._new("student", self.policy, workspace))
        base = open_input(workspace, "base", self.dropout)
        warm_start.check_base(base, workspace)
        base.translator.network.prepare_for_training()
        return base

    def _new(self, role: str, policy: PolicySettings, workspace: Workspace) -> "Translator":
        from simtune_trainables.device import prepare_device, seed_torch
        from simtune_trainables.models.translator import Translator
        from simtune_trainables.networks.transformer import Transformer

        assert self.model
        device = prepare_device(workspace.cpus, workspace.gpus)
        seed_torch(self.seed, f"{role} weights")
        network = Transformer(self.model, Vocabularies.open(workspace.inputs["corpus"]))
        return Translator(network, policy).to(device)

    def _teacher(self, start: "Model", workspace: Workspace) -> "Translator":
        from simtune_trainables.device import seed_torch
        from simtune_trainables.kd_simt.teacher import reading_all
        from simtune_trainables.models.model import open_input
        from simtune_trainables.models.translator import Translator

        assert self.kd
        if self.kd.teacher == "frozen":
            seed_torch(self.seed, "teacher weights")
            teacher = open_input(workspace, "teacher")
            if not same_pieces(start.tokenizer, teacher.tokenizer):
                raise InputError(f"kd.teacher: {OTHER_PIECES}")
            return reading_all(teacher.translator.network)
        if self.model:
            return self._new("teacher", OfflineSettings(), workspace)
        # Under an adapter the base stays as it is, so the teacher needs no copy of it.
        network = start.translator.network.twin(sharing=bool(self.adapter))
        if self.kd.teacher == "base":
            return reading_all(network)
        warm_start.adapt(network, self.adapter, self.seed, "teacher")
        return Translator(network, OfflineSettings())


def own_pairs(settings: KDSettings) -> Stage:
    """The training pairs in the student's pieces, with their references as targets."""
    data = settings.data
    if settings.base is None:
        return corpus_stage(data)
    text, base = text_stage(data.training, data), settings.base.stage(*data.languages)
    return warm_start.BasePairs.of(data).stage(text=text, model=base)


def training_stage(settings: KDSettings, seed: int) -> Stage:
    data, kd, policy = settings.data, settings.effective_distillation(), settings.policy
    base = settings.base.stage(*data.languages) if settings.base else None
    inputs: dict[str, Input] = {
        "corpus": own_pairs(settings),
        "train": text_stage(data.training, data),
        "policy": code_of(policy.type),
        "base": base,
    }
    if settings.base and base and not settings.train.updates:
        untouched = settings.base.policy == policy
        return base if untouched else warm_start.OtherPolicy(policy=policy).stage(**inputs)
    inputs["valid"] = validation_stage(data)
    inputs |= {
        f"loss.{name}": code_of(loss.type) for name, loss in (kd.losses if kd else {}).items()
    }
    if kd and kd.teacher == "frozen":
        inputs["teacher"], inputs["teacher_policy"] = _teacher_stage(settings, seed)
    if settings.base and settings.base.policy.type != policy.type:
        inputs["base_policy"] = code_of(settings.base.policy.type)
    if settings.sequence:
        teacher, code = _teacher_stage(settings, seed)
        translations = Translations(wait=settings.kd.sequence_wait)
        inputs["pairs"] = DistilledPairs.of(data, share=settings.sequence).stage(
            text=inputs["train"],
            translations=translations.stage(model=teacher, text=inputs["train"], policy=code),
            **({"model": base} if base else {"corpus": inputs["corpus"]}),
        )
    shape = settings.model if isinstance(settings.model, Shape) else None
    return KDTraining(
        seed=seed,
        model=shape,
        policy=policy,
        train=settings.train,
        attribution=settings.attribution if settings.attribution.weight else None,
        kd=kd,
        dropout=None if shape else settings.model.dropout,
        adapter=settings.adapter,
    ).stage(**inputs)


def _teacher_stage(settings: KDSettings, seed: int) -> tuple[Stage, Input]:
    """With the code of its policy, if that is a user's. For a joint one, the frozen stands in."""
    named = settings.base if settings.kd.teacher == "base" else settings.kd.teacher
    if isinstance(named, ModelReference):
        return named.stage(*settings.data.languages), code_of(named.policy.type)
    # Exactly the offline model of these settings, so a sweep that has one trains it once.
    plain = {
        "policy": OfflineSettings(),
        "kd": Distillation(enabled=False),
        "attribution": LateAttribution(),
    }
    return training_stage(settings.model_copy(update=plain), seed), None
