"""Policies whose schedule depends on positions and lengths alone."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.cross_entropy import cross_entropy
from simtune_trainables.models.layers import KeysValues
from simtune_trainables.models.transformer import Encoded, Transformer
from simtune_trainables.policies.base import Lesson, Pass, Policy, S, Stream, Written
from simtune_trainables.policies.settings import Latency


def visible_source(delays: Tensor, source_width: int) -> Tensor:
    """Map delays [batch, target] to a mask [batch, target, source]; True means already read."""
    return torch.arange(source_width, device=delays.device) < delays[..., None]


class FixedPolicy(Policy[S]):
    @abstractmethod
    def wanted(self, positions: Tensor, latency: Latency) -> Tensor:
        """How many source pieces to read before each target position, which counts from 1.

        It must not decrease. It is cut off at the sentence's length, which it cannot know.
        """

    def training_latency(self, batch: Batch) -> Latency:
        return self.settings.default_latency()

    def train_pass(self, network: Transformer, batch: Batch, lesson: Lesson) -> Pass:
        encoded = network.encode(batch.source)
        positions = torch.arange(1, batch.target.shape[1] + 1, device=batch.target.device)
        wanted = self.wanted(positions, self.training_latency(batch))
        visible = visible_source(wanted.minimum(encoded.lengths[:, None]), batch.source.shape[1])
        memory = network.memory(encoded)
        decoded = network.decode(batch.previous, memory, visible, attention=lesson.attention)
        log_probs = network.log_probs(decoded.output[batch.target_mask])
        loss = cross_entropy(log_probs, batch.target[batch.target_mask], lesson.label_smoothing)
        return Pass(encoded.layers, decoded.layers, log_probs, {"ce": loss}, decoded.attention)

    def stream(self, network: Transformer, encoded: Encoded, latency: Latency) -> Stream:
        return _FixedStream(network, encoded, lambda positions: self.wanted(positions, latency))


class _FixedStream(Stream):
    def __init__(
        self, network: Transformer, encoded: Encoded, wanted: Callable[[Tensor], Tensor]
    ) -> None:
        self._network, self._wanted = network, wanted
        self._lengths, self._source_width = encoded.lengths, encoded.mask.shape[1]
        self._memory = network.memory(encoded)
        self._cache: list[KeysValues] = []
        self._position = 0

    def write(self, previous: Tensor) -> Written:
        self._position += 1
        delays = self._wanted(previous.new_full((1,), self._position)).minimum(self._lengths)
        visible = visible_source(delays[:, None], self._source_width)
        decoded = self._network.decode(
            previous[:, None], self._memory, visible, self._cache, attention=True
        )
        self._cache = decoded.cache
        log_probs = self._network.log_probs(decoded.output[:, 0])
        return Written(log_probs, delays, decoded.attention[-1][:, :, 0].mean(dim=1))

    def keep(self, sentences: Tensor) -> None:
        self._lengths = self._lengths[sentences]
        self._memory = [layer.select(sentences) for layer in self._memory]
        self._cache = [layer.select(sentences) for layer in self._cache]
