"""Open a model's folder, whether it holds one of ours or one from Hugging Face."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import torch

from simtune.recipe import InputError
from simtune_trainables.models.folder import read_description
from simtune_trainables.models.reference import need_extra
from simtune_trainables.models.translator import TrainedModel

if TYPE_CHECKING:
    from simtune_trainables.huggingface.model import PretrainedModel

AnyModel: TypeAlias = "TrainedModel | PretrainedModel"


def open_model(folder: Path, device: torch.device, dropout: float | None = None) -> AnyModel:
    if "huggingface" not in read_description(folder):
        return TrainedModel.open(folder, device, dropout)
    need_extra("transformers", "huggingface", InputError)
    from simtune_trainables.huggingface.model import PretrainedModel

    return PretrainedModel.open(folder, device, dropout)
