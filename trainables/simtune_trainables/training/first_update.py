"""A term that is not finite from its first update has a fault of its own. Name it."""

from collections.abc import Callable, Collection, Mapping, Sequence

import torch
from torch import Tensor, nn

from simtune.recipe import Diverged
from simtune_trainables.policies.base import Term

Forward = Callable[[], Mapping[str, Term]]
"""Makes one batch's pass again, with the same random draws."""


def check_new_terms(
    values: Mapping[str, Tensor],
    known: Collection[str],
    norms: Mapping[str, Tensor],
    passes: Sequence[Forward],
    parameters: Sequence[nn.Parameter],
    update: int,
) -> None:
    """Before the optimiser's step, in an update whose `values` hold terms that are not `known`."""
    broken = [name for name, value in values.items() if not value.isfinite()]
    if any(name in known for name in broken):
        return  # the training had diverged before they began
    when = "from the first update" if update == 1 else f"from update {update}, the first to use it"
    if broken:
        raise Diverged(
            f"{_terms(broken)} not finite {when}, so the learning rate is not the cause; look for "
            "a logarithm of 0, a division by 0, or padding that is not masked"
        )
    if all(norm.isfinite() for norm in norms.values()):
        return
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    steep = [n for n in values if not all(_has_finite_gradient(n, f, trained) for f in passes)]
    if steep and not any(name in known for name in steep):
        raise Diverged(
            f"{_terms(steep)} finite, but the gradient is not, {when}, so the learning rate is "
            "not the cause; look for a square root, a power below 1 or a logarithm at 0, even "
            "where it is masked afterwards, and check the weight"
        )


def _terms(names: Sequence[str]) -> str:
    return f"the term {names[0]} is" if len(names) == 1 else f"the terms {', '.join(names)} are"


def _has_finite_gradient(name: str, forward: Forward, parameters: Sequence[Tensor]) -> bool:
    term = forward().get(name)
    if term is None or not term.value.requires_grad:
        return True
    gradients = torch.autograd.grad(term.weight * term.value, parameters, allow_unused=True)
    return bool(nn.utils.get_total_norm([g for g in gradients if g is not None]).isfinite())
