"""Open a model's folder, whether it holds one of ours or one from Hugging Face."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import torch

from simtune.recipe import InputError, Workspace
from simtune.stored import Home
from simtune_trainables.device import prepare_device
from simtune_trainables.models.caps import Caps, caps_of
from simtune_trainables.models.folder import locate_model, read_description
from simtune_trainables.models.reference import need_extra
from simtune_trainables.models.translator import TrainedModel

if TYPE_CHECKING:
    from simtune_trainables.huggingface.model import PretrainedModel

AnyModel: TypeAlias = "TrainedModel | PretrainedModel"


def open_model(folder: Path, device: torch.device, dropout: float | None = None) -> AnyModel:
    """With the least caps."""
    if "huggingface" not in read_description(folder):
        return TrainedModel.open(folder, device, dropout)
    need_extra("transformers", "huggingface", InputError)
    from simtune_trainables.huggingface.model import PretrainedModel

    return PretrainedModel.open(folder, device, dropout)


def open_input(workspace: Workspace) -> AnyModel:
    """A stage's input `model`, with its input `caps` if it has that."""
    inputs = workspace.inputs
    model = open_model(inputs["model"], prepare_device(workspace.cpus, workspace.gpus))
    return replace(model, caps=Caps.open(inputs["caps"])) if "caps" in inputs else model


def open_named(model: str, home: Home) -> AnyModel:
    """A command's MODEL, on one CPU thread."""
    opened = open_model(locate_model(model, home), prepare_device(cpus=1, gpus=0))
    return replace(opened, caps=caps_of(model, home))
