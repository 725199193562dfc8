"""The stages that the `attribution` recipe adds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.attribution.settings import FineTuning
from simtune_trainables.data.corpus import Pairs
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.stages import StageSpec, optional
from simtune_trainables.training.settings import AS_EFFECTIVE, Train, TrainingSpec

if TYPE_CHECKING:
    from simtune_trainables.models.model import Model
    from simtune_trainables.training.trainer import Trainer


class BasePairs(Pairs):
    """A `corpus` in the pieces of an existing model."""

    inputs = ("text", "model")

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        tokenizer = open_input(workspace).tokenizer
        text = ParallelText.open(workspace.inputs["text"])
        yield Progress(notes=self.encode(text, tokenizer, workspace.out))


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

    def trainer(self, workspace: Workspace, model: "Model") -> "Trainer":
        from simtune_trainables.data.batches import BatchStream
        from simtune_trainables.decoding.fit import check_lengths, check_letters, check_pairs
        from simtune_trainables.training.objective import Objective
        from simtune_trainables.training.trainer import Trainer
        from simtune_trainables.training.validation import Validation

        corpus = Corpus(workspace.inputs["corpus"])
        train, objective = (
            _schedule(self.train, corpus),
            Objective(model.translator, self.attribution),
        )
        check_pairs(model, corpus)
        check_lengths(model, ParallelText.open(workspace.inputs["valid"]).lines(0), "data.valid")
        check_letters(model, ParallelText.open(workspace.inputs["train"]))
        # Not the base's own order, whose first batches it would otherwise see again.
        batches = BatchStream(corpus, train.batch_tokens, self.seed + 2**32)
        validation = Validation(workspace, train.valid_sentences, entropy=True)
        return Trainer(
            objective, batches, lambda: validation(model), train, self.seed, settled=True
        )

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.device import prepare_device
        from simtune_trainables.models.model import open_model

        device = prepare_device(workspace.cpus, workspace.gpus)
        model = open_model(workspace.inputs["base"], device, self.dropout)
        yield from self.trainer(workspace, model).run(workspace.resume)
        model.save(workspace.out)
