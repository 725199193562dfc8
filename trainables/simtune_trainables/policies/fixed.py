"""Policies whose schedule depends on positions and lengths alone."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Encoded, Network, attend_to_prefix
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Policy, S, Stream, Term, Written
from simtune_trainables.policies.cross_entropy import reference_loss
from simtune_trainables.policies.settings import Latency


class FixedPolicy(Policy[S]):
    @abstractmethod
    def wanted(self, positions: Tensor, latency: Latency) -> Tensor:
        """How many source pieces to read before each target position, which counts from 1.

        It must not decrease. It is cut off at the sentence's length, which it cannot know.
        """

    def training_latency(self, batch: Batch) -> Latency:
        return self.settings.default_latency()

    def train_pass(self, network: Network, batch: Batch, lesson: Lesson) -> Outcome:
        latency = self.training_latency(batch) if lesson.latency is None else lesson.latency
        result = self.whole_pass(network, batch, latency, lesson.attention)
        return Outcome([result], {"ce": Term(reference_loss(result, batch, lesson))})

    def whole_pass(self, network: Network, batch: Batch, latency: Latency, attention: bool) -> Pass:
        """All target positions at once, since no delay depends on what was written."""
        encoded = network.encode(batch.source)
        positions = (batch.positions - network.forced_steps).clamp(min=1)
        delays = self.wanted(positions, latency).minimum(encoded.lengths[:, None])
        attend = attend_to_prefix(network.memory(encoded), delays, attention)
        return Pass.of(network, batch, encoded, network.decode(batch.previous, attend))

    def stream(self, network: Network, encoded: Encoded, latency: Latency) -> Stream:
        return _FixedStream(self, network, encoded, latency)


class _FixedStream(Stream):
    def __init__(
        self, policy: FixedPolicy[Any], network: Network, encoded: Encoded, latency: Latency
    ) -> None:
        self.policy, self.latency = policy, latency
        super().__init__(network, encoded)

    def must_read(self) -> int:
        position = torch.tensor([max(1, self._steps + 1)], device=self.lengths.device)
        return int(self.policy.wanted(position, self.latency))

    def write(self, previous: Tensor) -> Written:
        positions = torch.full_like(self.lengths, self.position)
        delays = self.policy.wanted(positions, self.latency).minimum(self.lengths)
        attend = attend_to_prefix(self.memory, delays[:, None], weights=True)
        return self.commit(self.network.decode(previous, attend, self.cache), delays)
