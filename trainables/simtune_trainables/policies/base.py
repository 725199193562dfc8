"""What a read/write policy supplies: a training pass, and a stream of decisions."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from simtune_trainables.data.batches import Batch
from simtune_trainables.networks.base import Decoded, Encoded, Network
from simtune_trainables.networks.layers import KeysValues
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.settings import Latency, PolicySettings

WHOLE_LOG_PROBS, _CHUNKS = 2**28, 8
"""The most log-probabilities that are held at once, and the parts that more are cut to."""


@dataclass(frozen=True)
class Lesson:
    """What a policy may need to know about the training that it is part of."""

    update: int = 1
    updates: int = 1
    warmup: int = 0
    label_smoothing: float = 0.0
    attention: bool = False
    """Whether some loss wants the cross-attention weights."""
    settled: bool = False
    """Whether the model is being fine-tuned, so that a curriculum or a ramp is already over."""
    second_order: bool = False
    """Whether some loss differentiates a gradient of this pass."""
    latency: Latency = None
    """When a model is being measured: the test-time setting to use in place of training's."""
    decisions: dict[str, Tensor] | None = None
    """Passes that share this dictionary take the first one's decisions; see `decided`."""

    def decided(self, name: str, value: Tensor) -> Tensor:
        """A value that gradients treat as fixed, such as a hard mask.

        Integrated Gradients holds it fixed along its path, whose points form a batch.
        """
        if self.decisions is None:
            return value.detach()
        return self.decisions.setdefault(name, value.detach()).expand_as(value)


@dataclass(frozen=True)
class Term:
    value: Tensor
    weight: float = 1.0


@dataclass(frozen=True)
class Pass:
    """A model's states over a training batch, as distillation sees them."""

    encoder_layers: list[Tensor]
    """Each layer's output, [batch, source, width]."""
    decoder_layers: list[Tensor]
    """Each layer's output, [batch, target, width]."""
    cross_attention: list[Tensor]
    """Each decoder layer's weights, [batch, heads, target, source], if the lesson wants them."""
    _states: Tensor
    _output_layer: Callable[[Tensor], Tensor]
    _vocabulary: int

    @staticmethod
    def of(network: Network, batch: Batch, encoded: Encoded, decoded: Decoded) -> "Pass":
        output = batch.real(decoded.output), network.log_probs, network.tokenizer.size(1)
        return Pass(encoded.layers, decoded.layers, decoded.attention, *output)

    @functools.cached_property
    def log_probs(self) -> Tensor:
        """[real target positions, vocabulary], in the order of `batch.target_pieces`."""
        # Its first reader may be under `no_grad`, and later ones still need the gradient.
        with torch.set_grad_enabled(self._states.requires_grad):
            return self._output_layer(self._states)

    def at(self, rows: Tensor | slice) -> Tensor:
        """Some rows of `log_probs` by a path of their own, whose gradient skips all others."""
        return self._output_layer(self._states[rows])

    def detached(self) -> "Pass":
        layers = self.encoder_layers, self.decoder_layers, self.cross_attention
        encoder, decoder, attention = ([each.detach() for each in part] for part in layers)
        output = self._states.detach(), torch.no_grad()(self._output_layer), self._vocabulary
        fixed = Pass(encoder, decoder, attention, *output)
        if "log_probs" in vars(self):
            vars(fixed)["log_probs"] = self.log_probs.detach()
        return fixed


def sum_in_chunks(function: Callable[..., Tensor], *passes: Pass) -> Tensor:
    """The sum of `function(rows, *log_probs)` over slices of the passes' real target positions.

    With a large vocabulary, only one slice's log-probabilities are ever in memory, since the
    backward pass computes them again.
    """
    count, vocabulary = len(passes[0]._states), passes[0]._vocabulary
    if count * vocabulary <= WHOLE_LOG_PROBS:
        return function(slice(None), *(each.log_probs for each in passes))

    def chunk(rows: slice) -> Tensor:
        return function(rows, *(each.at(rows) for each in passes))

    size = max(1, WHOLE_LOG_PROBS // _CHUNKS // vocabulary)
    slices = (slice(start, start + size) for start in range(0, count, size))
    return torch.stack([checkpoint(chunk, rows, use_reentrant=False) for rows in slices]).sum()


@dataclass(frozen=True)
class Outcome:
    passes: list[Pass]
    """One for each state that the policy has at a target position. Most have one."""
    losses: dict[str, Term]
    """Each summed over the batch. The trainer divides by the real target pieces."""
    readings: dict[str, Tensor] = field(default_factory=dict)
    """Means that show whether the policy is healthy. They only become curves."""
    mixture: Tensor | None = None
    """[real target positions, passes]: how likely each state is to write. By default, alike."""


@dataclass(frozen=True)
class Written:
    """The outcome of reading until the policy writes the next piece."""

    log_probs: Tensor
    """[batch, vocabulary]"""
    delays: Tensor
    """[batch]: the source pieces read so far."""
    attention: Tensor
    """[batch, source]: the top layer's cross-attention, averaged over heads."""
    horizon: Tensor | None = None
    """[batch]: how far into the source this step's cached states looked, if beyond `delays`."""


class Stream(ABC):
    """Decodes a batch position by position. A state, once written, is never revised.

    Every tensor that a stream holds, also in a list, is batch first and is replaced rather than
    changed in place. That is all it takes to drop finished sentences, or to try a step and undo it.
    """

    def __init__(self, network: Network, encoded: Encoded) -> None:
        self.network = network
        self.cache: list[KeysValues] = []
        self._steps = -network.forced_steps
        self.read(encoded)

    @property
    def position(self) -> int:
        """Of the piece being written, from 1. A language token shares that of the first piece."""
        return max(1, self._steps)

    def read(self, encoded: Encoded) -> None:
        """Take in the source. In live streaming this happens again each time it has grown."""
        self.lengths = encoded.lengths
        self.memory = self.network.memory(encoded)

    @abstractmethod
    def write(self, previous: Tensor) -> Written:
        """Decide `position` for every sentence from its last piece [batch, 1]; update `cache`."""

    def must_read(self) -> int:
        """How many source pieces the next step needs at the least, if it knows before it tries."""
        return 0

    def step(self, previous: Tensor) -> Written:
        self._steps += 1
        return self.write(previous[:, None])

    def commit(self, decoded: Decoded, delays: Tensor) -> Written:
        """End a `write` that decoded one state a sentence, with its attention."""
        self.cache = decoded.cache
        log_probs = self.network.log_probs(decoded.output[:, 0])
        return Written(log_probs, delays, decoded.attention[-1][:, :, 0].mean(dim=1))

    def select(self, sentences: Tensor) -> Self:
        """A copy that has only these rows of the batch."""
        part = copy.copy(self)
        vars(part).update({name: _select(value, sentences) for name, value in vars(self).items()})
        return part


def _select(value: Any, sentences: Tensor) -> Any:
    if isinstance(value, list):
        return [_select(item, sentences) for item in value]
    if isinstance(value, KeysValues):
        return value.select(sentences)
    return value[sentences] if isinstance(value, Tensor) else value


S = TypeVar("S", bound=PolicySettings)


class Policy(nn.Module, ABC, Generic[S]):
    Settings: ClassVar[type[PolicySettings]] = PolicySettings
    causal_encoder: ClassVar[bool] = True

    def __init__(self, settings: S, shape: Shape) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def train_pass(self, network: Network, batch: Batch, lesson: Lesson) -> Outcome:
        """Random draws may come from torch's global generator, which the trainer seeds."""

    @abstractmethod
    def stream(self, network: Network, encoded: Encoded, latency: Latency) -> Stream:
        """`encoded` holds whole sources, so the stream must itself hide what is unread."""

    def hastiest_delay(self, position: int) -> int:
        """An adaptive policy that is never later than this has stopped waiting for anything."""
        return position
