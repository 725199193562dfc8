"""A network with the policy that it is trained with."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Network
from simtune_trainables.policies.base import Lesson, Outcome, Policy, Stream
from simtune_trainables.policies.settings import Latency, PolicySettings, policy_class


class Translator(nn.Module):
    def __init__(self, network: Network, policy: PolicySettings) -> None:
        super().__init__()
        self.network = network
        self.policy: Policy[Any] = policy_class(policy.type)(policy, network.shape)
        network.causal_encoder = self.policy.causal_encoder

    @property
    def device(self) -> torch.device:
        return self.network.device

    def train_pass(self, batch: Batch, lesson: Lesson) -> Outcome:
        return self.policy.train_pass(self.network, batch, lesson)

    def stream(self, source: Tensor, latency: Latency) -> Stream:
        return self.policy.stream(self.network, self.network.encode(source), latency)

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Without dropout or a policy's noise, and with no gradients for the weights."""
        training, trained = self.training, [p for p in self.parameters() if p.requires_grad]
        self.eval().requires_grad_(False)
        try:
            with torch.enable_grad():
                yield
        finally:
            self.train(training)
            for parameter in trained:
                parameter.requires_grad_(True)
