"""The attribution loss (Tang, Fomicheva and Specia, equations 2 and 3).

With F_n the log-probability of target piece n, and x_m the vector of source piece m:

    a_nm = Σ_dims (x_m − x′)·∂F_n/∂x_m      p_nm = |a_nm| / Σ_m |a_nm|      L = mean_n H(p_n)

Sentences in a batch are independent, so one backward pass serves one step of every sentence.
"""

import contextlib
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch, send
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.base import Network
from simtune_trainables.networks.layers import precise
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.base import Lesson, Outcome

_FLOOR = 1e-12


def shares(attributions: Tensor) -> Tensor:
    """p, along the last axis."""
    sizes = attributions.abs()
    return sizes / sizes.sum(dim=-1, keepdim=True).clamp(min=_FLOOR)


def entropy(attributions: Tensor) -> Tensor:
    """H(p) in nats. `entr` and `xlogy` would have NaN gradients where p is 0."""
    p = shares(attributions)
    return -(p * p.clamp(min=_FLOOR).log()).sum(dim=-1)


def step_log_probs(outcome: Outcome, batch: Batch, steps: Tensor) -> Tensor:
    """F [batch], at one target position of each sentence, counted from 0."""
    lengths = batch.target_mask.sum(dim=1)
    rows = lengths.cumsum(dim=0) - lengths + steps
    pieces = batch.target_pieces[rows, None]
    states = torch.cat([each.at(rows).gather(1, pieces) for each in outcome.passes], dim=1)
    if outcome.mixture is None:
        return states.logsumexp(dim=1) - math.log(len(outcome.passes))
    return (states + outcome.mixture[rows].clamp(min=1e-30).log()).logsumexp(dim=1)


@dataclass(frozen=True)
class AttributedPass:
    """A policy's ordinary training pass, which has kept hold of its source vectors."""

    network: Network
    batch: Batch
    outcome: Outcome
    vectors: Tensor
    baseline: Tensor
    trains: bool
    """Whether the attributions are themselves differentiable."""

    @staticmethod
    def run(
        translator: Translator, batch: Batch, lesson: Lesson, baseline: Baseline, trains: bool
    ) -> "AttributedPass":
        network, sources = translator.network, []

        def keep(side: int, vectors: Tensor) -> Tensor:
            sources.extend([] if side else [vectors.requires_grad_()])
            return vectors

        # The fused attention kernels have no second derivative.
        kernel = sdpa_kernel(SDPBackend.MATH) if trains else contextlib.nullcontext()
        with network.editing(keep), kernel:
            outcome = translator.train_pass(batch, replace(lesson, second_order=trains))
        if len(sources) != 1:
            raise InputError(
                f"the policy encodes its source {len(sources)} times in a training pass, and "
                "attribution needs exactly one; call network.encode once"
            )
        origin = lesson.decided("baseline", network.baseline(0, baseline))
        return AttributedPass(network, batch, outcome, sources[0], origin, trains)

    def attributions(self, steps: Tensor) -> Tensor:
        """a [batch, source], for one target position of each sentence."""
        total = step_log_probs(self.outcome, self.batch, steps).sum()
        [gradient] = torch.autograd.grad(
            total, self.vectors, create_graph=self.trains, retain_graph=True
        )
        vectors = self.vectors if self.trains else self.vectors.detach()
        scores = precise((vectors - self.baseline) * gradient).sum(dim=-1)
        return scores * self.network.counted_source(self.batch)

    def entropy_sums(self, samples: int | None) -> Tensor:
        """Each sentence's Σ_n H(p_n), from so many of its steps, or exactly from all.

        Steps are drawn without replacement from torch's generator, so the estimate is unbiased.
        """
        counted = self.network.counted_steps(self.batch)
        counts = counted.sum(dim=1)
        draws = torch.ones(counted.shape) if samples is None else 1 + torch.rand(counted.shape)
        order = (send(draws, counted.device) * counted).argsort(dim=1, descending=True, stable=True)
        taken = counts if samples is None else counts.clamp(max=samples)
        most = counted.shape[1] - self.network.forced_steps
        sums = [
            entropy(self.attributions(order[:, index] * (index < taken))) * (index < taken)
            for index in range(min(most, samples or most))
        ]
        return torch.stack(sums).sum(dim=0) * counts / taken
