"""What a read/write policy supplies: a training pass, and a stream of decisions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Encoded, Transformer
from simtune_trainables.policies.settings import Latency, PolicySettings


@dataclass(frozen=True)
class Lesson:
    """What a policy may need to know about the training that it is part of."""

    update: int = 1
    updates: int = 1
    label_smoothing: float = 0.0
    attention: bool = False
    """Whether some loss wants the cross-attention weights."""


@dataclass(frozen=True)
class Pass:
    """One model's training pass over a batch."""

    encoder_layers: list[Tensor]
    """Each layer's output, [batch, source, width]."""
    decoder_layers: list[Tensor]
    """Each layer's output, [batch, target, width]."""
    log_probs: Tensor
    """Normalised logits, [real target positions, vocabulary], as `batch.target_mask` picks them."""
    losses: dict[str, Tensor]
    """The policy's own terms, weighted and summed over the batch."""
    cross_attention: list[Tensor] = field(default_factory=list)
    """Each decoder layer's weights, [batch, heads, target, source]."""


@dataclass(frozen=True)
class Written:
    """The outcome of reading until the policy writes the next piece."""

    log_probs: Tensor
    """[batch, vocabulary]"""
    delays: Tensor
    """[batch]: the source pieces read so far."""
    attention: Tensor
    """[batch, source]: the top layer's cross-attention, averaged over heads."""


class Stream(ABC):
    """Decodes a batch position by position. A state, once written, is never revised."""

    @abstractmethod
    def write(self, previous: Tensor) -> Written:
        """Advance every sentence by one position, given its last piece, [batch]."""

    @abstractmethod
    def keep(self, sentences: Tensor) -> None:
        """Go on with only these rows of the batch."""


S = TypeVar("S", bound=PolicySettings)


class Policy(nn.Module, ABC, Generic[S]):
    Settings: ClassVar[type[PolicySettings]] = PolicySettings
    causal_encoder: ClassVar[bool] = True

    def __init__(self, settings: S, shape: Shape) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def train_pass(self, network: Transformer, batch: Batch, lesson: Lesson) -> Pass:
        """Random draws may come from torch's global generator, which the trainer seeds."""

    @abstractmethod
    def stream(self, network: Transformer, encoded: Encoded, latency: Latency) -> Stream:
        """`encoded` holds whole sources, so the stream must itself hide what is unread."""
