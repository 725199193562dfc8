"""A network with its policy, and the folder that holds a trained one."""

import contextlib
import shutil
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simtune._shared import code_key
from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch
from simtune_trainables.data.vocabulary import PAD, Vocabularies
from simtune_trainables.models.caps import LEAST, Caps
from simtune_trainables.models.folder import MODEL_FILE, WEIGHTS_FILE, read_description
from simtune_trainables.models.formats import (
    read_tensors,
    reading_model,
    write_record,
    write_tensors,
)
from simtune_trainables.models.network import Edit, Network
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Sizes, Transformer
from simtune_trainables.policies.base import Lesson, Outcome, Policy
from simtune_trainables.policies.settings import (
    POLICIES,
    Latency,
    PolicySettings,
    checked_latency,
    policy_class,
    read_policy,
)


class Translator(Network):
    def __init__(self, shape: Shape, sizes: Sizes, policy: PolicySettings) -> None:
        super().__init__()
        self.shape, self.sizes = shape, sizes
        kind: type[Policy[Any]] = policy_class(policy.type)
        # The network comes first, so that a policy's own weights do not change its draws.
        self.network = Transformer(shape, sizes, kind.causal_encoder)
        self.policy = kind(policy, shape)

    def train_pass(self, batch: Batch, lesson: Lesson) -> Outcome:
        return self.policy.train_pass(self.network, batch, lesson)

    def encoder_states(self, source: Tensor) -> Tensor:
        return self.network.encode(source).output

    @contextlib.contextmanager
    def editing(self, edit: Edit) -> Iterator[None]:
        self.network.embeddings.edit = edit
        try:
            yield
        finally:
            self.network.embeddings.edit = None

    def padding_vector(self, side: int) -> Tensor:
        return self.network.embeddings.table("target" if side else "source")[PAD]

    @staticmethod
    def create(settings: Mapping[str, Any], vocabularies: Vocabularies) -> "Translator":
        """Build one from the `model` and `policy` of a training stage's settings."""
        sizes = Sizes(len(vocabularies.source), len(vocabularies.target), vocabularies.joint)
        return Translator(Shape(**settings["model"]), sizes, read_policy(settings["policy"]))


@dataclass(frozen=True)
class TrainedModel:
    translator: Translator
    vocabularies: Vocabularies
    vocabulary_folder: Path | None = None
    caps: Caps = LEAST

    @staticmethod
    def open(folder: Path, device: torch.device, dropout: float | None = None) -> "TrainedModel":
        settings = read_description(folder)
        if "huggingface" in settings:
            raise InputError(f"{folder} holds a Hugging Face model, which cannot stream")
        with reading_model(folder):
            if dropout is not None:
                settings["model"]["dropout"] = dropout
            vocabularies = Vocabularies.open(folder / "vocabulary")
            translator = Translator.create(settings, vocabularies)
            translator.load_state_dict(read_tensors(folder / WEIGHTS_FILE))
        if settings.get("policy_source") != _policy_source(settings["policy"]["type"]):
            warnings.warn(
                f"the source of {settings['policy']['type']} has changed since this model was "
                "trained, so its output may differ from its results",
                stacklevel=2,
            )
        return TrainedModel(translator.to(device).eval(), vocabularies, folder / "vocabulary")

    def save(self, folder: Path) -> None:
        translator, policy = self.translator, self.translator.policy.settings
        settings: dict[str, Any] = {
            "model": translator.shape.model_dump(),
            "policy": policy.model_dump(mode="json"),
        }
        if source := _policy_source(policy.type):
            settings["policy_source"] = source
        write_record(folder / MODEL_FILE, settings)
        write_tensors(folder / WEIGHTS_FILE, translator.state_dict())
        assert self.vocabulary_folder
        shutil.copytree(self.vocabulary_folder, folder / "vocabulary")

    @property
    def positions(self) -> int | None:
        """The most pieces on a side, for a model whose positions come from a table."""
        return None

    def latency(self, asked: float | None) -> Latency:
        """A user's test-time setting, checked, or else the policy's default."""
        policy: PolicySettings = self.translator.policy.settings
        try:
            return policy.default_latency() if asked is None else checked_latency(policy, asked)
        except ValueError as error:
            raise InputError(f"latency {asked:g}: {error}") from None


def _policy_source(name: str) -> str | None:
    """The checksum of a user's own policy."""
    return None if name in POLICIES else code_key(name)
