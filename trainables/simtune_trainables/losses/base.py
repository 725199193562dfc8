"""The base of a user's own loss term."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from simtune.recipe import InputError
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
    def forward(
        self, student: Pass, teacher: Pass, batch: Batch
    ) -> Tensor | tuple[Tensor, Mapping[str, Tensor | float]]:
        """A sum over the batch. The trainer divides by the real target pieces, and weights it.

        It may come with readings by name: means over the batch, which only become curves.
        """


def call_loss(
    name: str, loss: nn.Module, student: Pass, teacher: Pass, batch: Batch
) -> tuple[Tensor, dict[str, Tensor]]:
    """Its sum and its readings, whichever form it gives them in."""

    def refusal(wanted: str, given: object) -> InputError:
        code = inspect.unwrap(type(loss).forward).__code__
        got = f"the shape {list(given.shape)}" if isinstance(given, Tensor) else repr(given)[:40]
        place = f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
        return InputError(f"kd.losses.{name} must return {wanted}, but gave {got} ({place})")

    given = loss(student, teacher, batch)
    total, readings = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
    if not (isinstance(total, Tensor) and total.ndim == 0):
        raise refusal("its sum over the batch, as a tensor of one number", total)
    if not isinstance(readings, Mapping):
        raise refusal("its readings by name, as in `return total, {'gap': gap.mean()}`", readings)
    for label, value in readings.items():
        if not (isinstance(value, Real) or (isinstance(value, Tensor) and value.numel() == 1)):
            raise refusal(f"one number for the reading {label}, such as its mean", value)
    means = {n: torch.as_tensor(v, device=total.device).detach() for n, v in readings.items()}
    return total, {label: mean.float().reshape(()) for label, mean in means.items()}
