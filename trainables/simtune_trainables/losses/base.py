"""The base of a user's own loss term."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.settings import LossSettings
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.base import Pass


class Loss(nn.Module, ABC):
    """A term under `kd.losses`. Any parameters of its own train with the student."""

    Settings: ClassVar[type[LossSettings]] = LossSettings

    def __init__(self, settings: Any, shape: Shape) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def forward(self, student: Pass, teacher: Pass, batch: Batch) -> Tensor:
        """A sum over the batch. The trainer divides by the real target pieces, and weights it."""
