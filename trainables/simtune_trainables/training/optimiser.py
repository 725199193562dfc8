"""Torch's fused AdamW, through its function.

Its class would import torch's compiler, which takes each worker as long as torch itself.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from simtune_trainables.training.settings import Train

_EPSILON = 1e-8


class AdamW:
    def __init__(self, parameters: list[nn.Parameter], settings: Train) -> None:
        self._parameters, self._settings = parameters, settings
        self.moments: dict[int, dict[str, Tensor]] = {}
        """By the number of each parameter that has had a gradient."""

    @torch.no_grad()
    def step(self, rate: float) -> None:
        parameters: list[Tensor] = []
        gradients, moments = [], []
        for index, parameter in enumerate(self._parameters):
            if parameter.grad is not None:
                if index not in self.moments:
                    self.moments[index] = _first_moments(parameter)
                parameters.append(parameter)
                gradients.append(parameter.grad)
                moments.append(self.moments[index])
        adamw(
            parameters,
            gradients,
            exp_avgs=[each["exp_avg"] for each in moments],
            exp_avg_sqs=[each["exp_avg_sq"] for each in moments],
            max_exp_avg_sqs=[],
            state_steps=[each["step"] for each in moments],
            fused=True,
            amsgrad=False,
            beta1=self._settings.betas[0],
            beta2=self._settings.betas[1],
            lr=rate,
            weight_decay=self._settings.weight_decay,
            eps=_EPSILON,
            maximize=False,
        )

    def restore(self, saved: Mapping[int, Mapping[str, Tensor]]) -> None:
        self.moments = {index: _first_moments(self._parameters[index]) for index in saved}
        for index, moments in self.moments.items():
            for name, values in moments.items():
                values.copy_(saved[index][name])


def _first_moments(parameter: Tensor) -> dict[str, Tensor]:
    return {
        "step": parameter.new_zeros((), dtype=torch.float32),
        "exp_avg": torch.zeros_like(parameter),
        "exp_avg_sq": torch.zeros_like(parameter),
    }
