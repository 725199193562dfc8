"""What a training needs that starts from an existing model, in either recipe."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from simtune.recipe import Progress, Settings, Workspace
from simtune_trainables.data.corpus import Pairs
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.models.adapter import Adapter
from simtune_trainables.models.reference import usual_rate
from simtune_trainables.policies.settings import AnyPolicy
from simtune_trainables.stages import POLICY_ONLY, StageSpec

if TYPE_CHECKING:
    from simtune_trainables.models.lora import Lora
    from simtune_trainables.models.model import Model
    from simtune_trainables.networks.base import Network

OTHER_ORDER = 2**32
"""Added to the seed of the batches. The base would otherwise see its first batches again."""
_ADAPTER_RATE = 1e-3


def usual_training(config: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of `train`, from a config with a `base` as it is written."""
    train = {"updates": 500, "batch_tokens": 1500, "schedule": "inverse_sqrt", "clip": 1.0}
    if config.get("adapter") is not None:
        # With the optimiser's moments, a checkpoint is three times the size of the adapter.
        return train | {"lr": _ADAPTER_RATE, "keep_last": 0}
    return train | {"lr": usual_rate(config["base"])}


class Changes(Settings):
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """By default, the base's."""


class BasePairs(Pairs):
    """A `corpus` in the pieces of an existing model."""

    inputs = ("text", "model")

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        tokenizer = open_input(workspace).tokenizer
        text = ParallelText.open(workspace.inputs["text"])
        yield Progress(notes=self.encode(text, tokenizer, workspace.out))


class OtherPolicy(StageSpec):
    """The untouched base, under a policy that it was not trained with."""

    kind, version, inputs = POLICY_ONLY, 1, ("base", "corpus", "train", "policy")
    policy: AnyPolicy

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.models.model import open_input

        open_input(workspace, "base").under(self.policy).save_changes(workspace.out, None)
        yield Progress()


def check_base(model: "Model", workspace: Workspace) -> None:
    """Whether it can read and write the training's text."""
    from simtune_trainables.decoding.fit import check_lengths, check_letters, check_pairs

    check_pairs(model, Corpus(workspace.inputs.get("pairs") or workspace.inputs["corpus"]))
    check_lengths(model, ParallelText.open(workspace.inputs["valid"]).lines(0), "data.valid")
    check_letters(model, ParallelText.open(workspace.inputs["train"]))


def adapt(network: "Network", adapter: Adapter | None, seed: int, role: str) -> "Lora | None":
    if adapter is None:
        return None
    from simtune_trainables.device import seed_torch
    from simtune_trainables.models.lora import Lora

    network.prepare_for_training()
    seed_torch(seed, f"{role} adapter")
    return Lora.add(network, adapter)


def save_trained(model: "Model", lora: "Lora | None", workspace: Workspace) -> None:
    if lora:
        model.save_changes(workspace.out, lora)
    else:
        model.save(workspace.out)
