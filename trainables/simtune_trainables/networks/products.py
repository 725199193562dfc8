"""The linear layers' matrix products, by the kernels that are fastest on this CPU.

Torch gives float32 products to MKL, which leaves half of the vector width of AMD's Zen 5 unused.
There, large ones go to oneDNN, which torch also ships. Both compute in float32 throughout.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

_ZEN_5 = 26
# oneDNN spends most of a millisecond on each new shape, which a smaller product never repays.
_FEWEST_MULTIPLICATIONS = 2**24


def _suits_onednn() -> bool:
    """By the kind of CPU and never by a timing, since the choice changes the last digits."""
    about = Path("/proc/cpuinfo")
    amd = about.exists() and re.search(r"AuthenticAMD\ncpu family\s*: (\d+)", about.read_text())
    return (
        bool(amd and int(amd[1]) >= _ZEN_5)
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


ONEDNN = _suits_onednn()
if ONEDNN:
    # Each batch brings new shapes. Keeping the usual 1,024 doubles a training's memory for nothing.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def project(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """What `functional.linear` gives."""
    if (
        ONEDNN
        and not torch.compiler.is_compiling()
        and states.numel() * len(weight) >= _FEWEST_MULTIPLICATIONS
        and states.is_cpu
        and states.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    ):
        rows = _product(states.flatten(end_dim=-2), weight, bias)
        return rows.view(*states.shape[:-1], len(weight))
    return nn.functional.linear(states, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return project(input, self.weight, self.bias)


def adopt(model: nn.Module) -> None:
    """Makes the plain linear layers of another library's model ours. Tied weights stay tied."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear


class _Product(torch.autograd.Function):
    """Its gradients are such products too, so the attribution loss can differentiate them."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        # oneDNN reads a transposed weight as it lies. Other strides it may misread in silence.
        bias = None if bias is None else bias.contiguous()
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), [gradient] = context.saved_tensors, gradients
        of_rows = of_weight = of_bias = None
        if context.needs_input_grad[0]:
            of_rows = _product(gradient, weight.T, None)
        if context.needs_input_grad[1]:
            # The first factor is copied to transpose it, so the narrower one comes first.
            if gradient.shape[1] <= rows.shape[1]:
                of_weight = _product(gradient.T, rows.T, None)
            else:
                of_weight = _product(rows.T, gradient.T, None).T
        if context.needs_input_grad[2]:
            of_bias = gradient.sum(dim=0)
        return of_rows, of_weight, of_bias


_product: Callable[[Tensor, Tensor, Tensor | None], Tensor] = _Product.apply
