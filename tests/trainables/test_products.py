"""oneDNN's products against torch's own, on any CPU for which torch has both."""

import copy

import pytest
import torch
from torch.nn import functional

from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.networks import products
from simtune_trainables.training.objective import Objective
from translation import models

pytestmark = pytest.mark.skipif(
    not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN"
)


@pytest.fixture(autouse=True)
def _always_onednn(monkeypatch):
    monkeypatch.setattr(products, "ONEDNN", True)
    monkeypatch.setattr(products, "_FEWEST_MULTIPLICATIONS", 1)


def derivatives(linear, *inputs):
    """The value, its gradients, and the gradients of those."""
    value = linear(*inputs)
    first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
    return [value, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), inputs)]


@pytest.mark.parametrize("layout", ["plain", "transposed", "sliced", "expanded"])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [((7,), 5, 9), ((3, 4), 9, 5), ((1,), 6, 1), ((70,), 1, 33)]
)
@pytest.mark.parametrize("bias", [True, False])
def test_a_product_and_two_derivatives_equal_torchs_in_float64(layout, rows, inputs, outputs, bias):
    torch.manual_seed(0)

    def draw(*shape):
        return {
            "plain": lambda: torch.randn(shape),
            "transposed": lambda: torch.randn(shape[::-1]).permute(*range(len(shape))[::-1]),
            "sliced": lambda: torch.randn(*shape, 2)[..., 0],
            "expanded": lambda: torch.randn(shape[-1]).expand(shape),
        }[layout]().requires_grad_()

    given = [draw(*rows, inputs), draw(outputs, inputs), draw(outputs)][: 2 + bias]
    found = derivatives(products.project, *given)
    assert "_Product" in found[0].grad_fn.next_functions[0][0].name()
    expected = derivatives(functional.linear, *(each.double() for each in given))
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).abs().max() <= 1e-5 * max(1, theirs.abs().max())


@pytest.mark.parametrize("policy", ["multipath", "mma", "itst", "hmt"])
@pytest.mark.parametrize("loss", ["kd", "attribution"])
def test_an_update_has_the_plain_terms_and_gradients(monkeypatch, policy, loss):
    student = models.translator({"type": policy}, tie_embeddings=True)
    attribution = AttributionTerm(weight=1.0, steps="all", baseline="zero")
    goal = models.objective(student, models.KD) if loss == "kd" else Objective(student, attribution)
    found = []
    for onednn in (True, False):
        monkeypatch.setattr(products, "ONEDNN", onednn)
        own = copy.deepcopy(goal).float()
        found.append(models.values_and_gradients(own, models.batch([3, 6, 5], [4, 2, 6])))
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-5)


def test_bf16_stays_with_torch():
    states, weight = torch.randn(4, 8), torch.randn(3, 8)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(products.project(states, weight), functional.linear(states, weight))
