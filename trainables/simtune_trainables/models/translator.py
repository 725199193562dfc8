"""A network with its policy, and the folder that holds a trained one."""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from simtune.recipe import InputError, plugin_source
from simtune.stored import Home, stage_output
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Sizes, Transformer
from simtune_trainables.policies.base import Policy
from simtune_trainables.policies.settings import (
    POLICIES,
    Latency,
    PolicySettings,
    policy_class,
    read_policy,
)

FORMAT = 1
MODEL_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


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
        settings = json.loads((folder / MODEL_FILE).read_text())
        if settings.get("format", FORMAT) > FORMAT:
            raise InputError(
                f"{folder} has model format {settings['format']}, and this simtune reads up to "
                f"{FORMAT}; upgrade simtune"
            )
        if settings.get("policy_source") != _policy_source(settings["policy"]["type"]):
            warnings.warn(
                f"the source of {settings['policy']['type']} has changed since this model was "
                "trained, so its output may differ from its results",
                stacklevel=2,
            )
        vocabularies = Vocabularies.open(folder / "vocabulary")
        translator = Translator.create(settings, vocabularies)
        translator.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return TrainedModel(translator.to(device).eval(), vocabularies)

    def latency(self, asked: float | None) -> Latency:
        """A user's test-time setting, checked, or else the policy's default."""
        policy: PolicySettings = self.translator.policy.settings
        try:
            return policy.default_latency() if asked is None else policy.check_latency(asked)
        except ValueError as error:
            raise InputError(f"latency {asked:g}: {error}") from None


def locate_model(model: str | os.PathLike[str], home: Home) -> Path:
    """The folder of a model, given that folder or its id in the store."""
    folder = Path(model) if Path(model).is_dir() else stage_output(os.fspath(model), home)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a model; give a model's id, or a folder from `export`")
    return folder


def save_model(folder: Path, translator: Translator, vocabulary_folder: Path) -> None:
    policy = translator.policy.settings
    settings = {"model": translator.shape.model_dump(), "policy": policy.model_dump(mode="json")}
    if source := _policy_source(policy.type):
        settings["policy_source"] = source
    (folder / MODEL_FILE).write_text(json.dumps(settings))
    save_file(translator.state_dict(), folder / WEIGHTS_FILE)
    shutil.copytree(vocabulary_folder, folder / "vocabulary")


def _policy_source(name: str) -> str | None:
    """The checksum of a user's own policy."""
    return (
        None if name in POLICIES else hashlib.sha256(plugin_source(name).read_bytes()).hexdigest()
    )
