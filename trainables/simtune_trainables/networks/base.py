"""What a network offers. Policies, losses, decoding and analyses use nothing else of it.

A network turns a source into a memory, and decodes a target against a prefix of that memory. An
encoder-decoder does so by cross-attention. A decoder-only model can keep the source's keys and
values as its memory, and count the target's positions apart from the source's.
"""

import contextlib
import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.data.tokenizer import BOS, PAD, Tokenizer
from simtune_trainables.networks.layers import Attention, KeysValues, masked_softmax
from simtune_trainables.networks.settings import Baseline, Shape

IMPOSSIBLE = -1e4
"""The log-probability of an id that is none of a network's pieces. −∞ would make losses NaN."""
Edit = Callable[[int, Tensor], Tensor]
"""From a side (0 is the source) and its word vectors [batch, length, width], to those to use."""
CrossAttention = Callable[[int, Attention, Tensor], tuple[Tensor, Tensor | None]]
"""How a policy attends: from a layer's index, block and input to its output and any weights."""


@dataclass(frozen=True)
class Encoded:
    layers: list[Tensor]
    """Each layer's output, [batch, source, width]."""
    output: Tensor
    """The top layer, after any final normalisation."""
    mask: Tensor
    """[batch, source], True at real positions."""
    head: int = 0
    """How many positions, such as a task prefix, are visible before anything is read."""

    @functools.cached_property
    def lengths(self) -> Tensor:
        """How many pieces there are to read."""
        return self.mask.sum(dim=1) - self.head


@dataclass(frozen=True)
class Decoded:
    layers: list[Tensor]
    """Each layer's output, [batch, target, width]."""
    output: Tensor
    cache: list[KeysValues]
    """Each layer's self-attention keys and values, those of earlier calls included."""
    attention: list[Tensor]
    """Each layer's attention to the source, [batch, heads, target, source], if it was asked for."""


def visible_source(delays: Tensor, source_width: int) -> Tensor:
    """Map delays [...] to a mask [..., source]; True means already read."""
    return torch.arange(source_width, device=delays.device) < delays[..., None]


def causal_mask(length: int, device: torch.device) -> Tensor:
    return torch.ones(1, length, length, dtype=torch.bool, device=device).tril()


@dataclass(frozen=True)
class Prefix:
    """The one `CrossAttention` that every network can take."""

    memory: Sequence[KeysValues]
    delays: Tensor
    weights: bool

    @functools.cached_property
    def visible(self) -> Tensor:
        return visible_source(self.delays, self.memory[0].keys.shape[2])

    def __call__(
        self, layer: int, block: Attention, states: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        memory = self.memory[layer]
        if not self.weights:
            return block(states, memory, self.visible), None
        attention = masked_softmax(block.scores(states, memory), self.visible[:, None])
        return block.mix(attention, memory), attention


def attend_to_prefix(memory: Sequence[KeysValues], delays: Tensor, weights: bool) -> CrossAttention:
    """Ordinary attention over the first `delays` [batch, target] source pieces."""
    return Prefix(memory, delays, weights)


class Network(nn.Module, ABC):
    """All its ids, in batches and in `log_probs`, are those of its `tokenizer`."""

    section: ClassVar[str]
    """Its key in a model's description, and in `models.kinds.KINDS`."""
    saves_weights: ClassVar[bool] = False
    """Whether `save` and `open` take care of them. Otherwise they are kept with the policy's."""
    usual_baseline: Baseline = "padding"
    positions: int | None = None
    """The most pieces on a side, if its positions come from a table."""
    unwritten: Sequence[int] = (PAD, BOS)
    shortest = 1
    """The pieces that no output may hold, and how many it must have."""
    decoding_tokens = 4096
    """The size of a batch of sources."""

    def __init__(self, shape: Shape, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.shape, self.tokenizer = shape, tokenizer
        self.causal_encoder = False
        """Whether a source piece sees only those before it. The policy decides."""
        self.edit: Edit | None = None

    @classmethod
    @abstractmethod
    def open(cls, folder: Path, section: Mapping[str, Any], dropout: float | None) -> "Network":
        """With another `dropout` than it was saved with, if one is given."""

    @abstractmethod
    def save(self, folder: Path) -> Mapping[str, Any]:
        """Returns its section of the description."""

    @abstractmethod
    def encode(self, source: Tensor) -> Encoded:
        """Encode pieces [batch, source], padded on the right."""

    @abstractmethod
    def memory(self, encoded: Encoded) -> list[KeysValues]:
        """The source as each decoder layer attends to it."""

    @abstractmethod
    def decode(
        self,
        previous: Tensor,
        attend: CrossAttention,
        cache: Sequence[KeysValues] = (),
        copies: int = 1,
        self_mask: Tensor | None = None,
    ) -> Decoded:
        """Decode the positions [batch, target] that follow those in `cache`, which stays as it is.

        With `copies`, each position has that many states in a row. `self_mask` can then hide some
        of the earlier states; later ones are always hidden. A network that can do neither, or
        takes no `attend` but a `Prefix`, raises `InputError`.
        """

    @abstractmethod
    def log_probs(self, states: Tensor) -> Tensor:
        """Map decoder outputs [..., width] to [..., vocabulary], in float32 or better."""

    @abstractmethod
    def word_vectors(self, pieces: Tensor, side: int) -> Tensor:
        """On the scale on which `encode` and `decode` pass them through `edit`."""

    @abstractmethod
    def embedding_tables(self) -> list[nn.Parameter]:
        """Those that a joint teacher shares with its student."""

    @property
    def core(self) -> nn.Module:
        """The module in whose names an adapter's weights are saved."""
        return self

    def prepare_for_training(self) -> None:
        """Skip no layer at random, which would pair the wrong layers in HRD, and use our dropout.

        Fine-tunings without an adapter leave this out, since their stored results rest on that.
        """

    def twin(self, sharing: bool) -> Self:
        """One with a mode and masks of its own. If `sharing`, its weights are the very same."""
        kept = [self.tokenizer, *(self.parameters() if sharing else ())]
        return copy.deepcopy(self, {id(each): each for each in kept})

    @contextlib.contextmanager
    def editing(self, edit: Edit) -> Iterator[None]:
        """Pass the word vectors through `edit`, before positions are added to them."""
        self.edit = edit
        try:
            yield
        finally:
            self.edit = None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def forced_steps(self) -> int:
        return len(self.tokenizer.frame.target_head)

    def baseline(self, side: int, kind: Baseline) -> Tensor:
        """x′: the word vector that stands for no information."""
        vector = self.word_vectors(torch.full((), PAD, device=self.device), side).detach()
        kind = self.usual_baseline if kind == "auto" else kind
        return vector if kind == "padding" else vector.zero_()

    def counted_source(self, batch: Batch) -> Tensor:
        """[batch, source]: True where a piece belongs to the sentence, or is its end mark."""
        frame, width = self.tokenizer.frame, batch.source.shape[1]
        ends = batch.source_mask.sum(dim=1) - (len(frame.source_tail) - 1)
        own = torch.arange(width, device=ends.device) >= len(frame.source_head)
        return own & visible_source(ends, width)

    def counted_steps(self, batch: Batch) -> Tensor:
        """[batch, target]: True where the network chooses the piece."""
        return batch.target_mask & (batch.positions > self.forced_steps)
