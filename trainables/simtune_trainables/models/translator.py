"""A network with its policy, and the folder that holds a trained one."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from simtune.recipe import InputError
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Sizes, Transformer
from simtune_trainables.policies.base import Policy
from simtune_trainables.policies.settings import PolicySettings, policy_class, read_policy

MODEL_FILE = "model.json"


class Translator(nn.Module):
    def __init__(self, shape: Shape, sizes: Sizes, policy: PolicySettings) -> None:
        super().__init__()
        self.shape, self.sizes = shape, sizes
        kind: type[Policy[Any]] = policy_class(policy.type)
        # The network comes first, so that a policy's own weights do not change its draws.
        self.network = Transformer(shape, sizes, kind.causal_encoder)
        self.policy = kind(policy, shape)

    @property
    def device(self) -> torch.device:
        return self.network.embeddings.table("target").device

    @staticmethod
    def create(settings: Mapping[str, Any], vocabularies: Vocabularies) -> "Translator":
        """Build one from the `model` and `policy` of a training stage's settings."""
        sizes = Sizes(len(vocabularies.source), len(vocabularies.target), vocabularies.joint)
        return Translator(Shape(**settings["model"]), sizes, read_policy(settings["policy"]))


@dataclass(frozen=True)
class TrainedModel:
    translator: Translator
    vocabularies: Vocabularies

    @staticmethod
    def open(folder: Path, device: torch.device) -> "TrainedModel":
        if not (folder / MODEL_FILE).is_file():
            raise InputError(f"{folder} holds no translation model; give the id of one")
        vocabularies = Vocabularies.open(folder / "vocabulary")
        translator = Translator.create(json.loads((folder / MODEL_FILE).read_text()), vocabularies)
        translator.load_state_dict(load_file(folder / "weights.safetensors"))
        return TrainedModel(translator.to(device).eval(), vocabularies)


def save_model(folder: Path, translator: Translator, vocabulary_folder: Path) -> None:
    settings = {
        "model": translator.shape.model_dump(),
        "policy": translator.policy.settings.model_dump(mode="json"),
    }
    (folder / MODEL_FILE).write_text(json.dumps(settings))
    save_file(translator.state_dict(), folder / "weights.safetensors")
    shutil.copytree(vocabulary_folder, folder / "vocabulary")
