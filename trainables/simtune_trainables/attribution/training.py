"""The stages that the `attribution` recipe adds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.attribution.settings import FineTuning
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.adapter import Adapter
from simtune_trainables.stages import StageSpec, optional
from simtune_trainables.training.settings import AS_EFFECTIVE, Train, TrainingSpec
from simtune_trainables.training.warm_start import OTHER_ORDER, adapt, check_base, save_trained

if TYPE_CHECKING:
    from simtune_trainables.models.model import Model
    from simtune_trainables.training.trainer import Trainer


def _schedule(train: FineTuning, corpus: Corpus) -> FineTuning:
    """With any `epochs` turned into updates."""
    from simtune_trainables.data.batches import by_length

    if not train.epochs:
        return train
    epoch = len(by_length(corpus.lengths.max(axis=1).tolist(), train.batch_tokens))
    updates = min(train.updates, -(-train.epochs * epoch // train.accumulate))
    if updates < (train.warmup or 0):
        raise InputError(
            f"train.epochs ends the training after {updates:,} updates, inside its warm-up of "
            f"{train.warmup:,}, so it would never reach train.lr; lower train.warmup"
        )
    return FineTuning(**Train.effective(train.model_copy(update={"updates": updates})))


class EpochCheck(StageSpec):
    kind, version, inputs = "check", 1, ("corpus",)
    train: Annotated[FineTuning, AS_EFFECTIVE]

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        _schedule(self.train, Corpus(workspace.inputs["corpus"]))
        yield Progress()


class FineTuningStage(TrainingSpec):
    kind, version, inputs = "finetuning", 1, ("base", "train", "valid", "corpus", "policy")
    seed: int
    train: Annotated[FineTuning, AS_EFFECTIVE]
    dropout: float | None
    attribution: AttributionTerm | None = optional()
    adapter: Adapter | None = optional()

    def trainer(self, workspace: Workspace, model: "Model") -> "Trainer":
        from simtune_trainables.data.batches import BatchStream
        from simtune_trainables.training.objective import Objective
        from simtune_trainables.training.trainer import Trainer
        from simtune_trainables.training.validation import Validation

        corpus = Corpus(workspace.inputs["corpus"])
        train, objective = (
            _schedule(self.train, corpus),
            Objective(model.translator, self.attribution),
        )
        check_base(model, workspace)
        batches = BatchStream(corpus, train.batch_tokens, self.seed + OTHER_ORDER)
        validation = Validation(workspace, train.valid_sentences, entropy=True)
        return Trainer(
            objective, batches, lambda: validation(model), train, self.seed, settled=True
        )

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        model = open_input(workspace, "base", self.dropout)
        lora = adapt(model.translator.network, self.adapter, self.seed, "student")
        yield from self.trainer(workspace, model).run(workspace.resume)
        save_trained(model, lora, workspace)
