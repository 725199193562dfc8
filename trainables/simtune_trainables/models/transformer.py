"""The encoder-decoder that every policy and the teacher share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from simtune_trainables.data.vocabulary import PAD
from simtune_trainables.models.layers import (
    Attention,
    DecoderLayer,
    Dropout,
    EncoderLayer,
    KeysValues,
    masked_softmax,
)
from simtune_trainables.models.products import project
from simtune_trainables.models.settings import Shape


@dataclass(frozen=True)
class Sizes:
    """The vocabularies, as far as the network's shape depends on them."""

    source: int
    target: int
    joint: bool


@dataclass(frozen=True)
class Encoded:
    layers: list[Tensor]
    """Each layer's output, [batch, source, width]."""
    output: Tensor
    """What the decoder attends to: the top layer, after any final normalisation."""
    mask: Tensor
    """[batch, source], True at real positions."""

    @functools.cached_property
    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)


@dataclass(frozen=True)
class Decoded:
    layers: list[Tensor]
    """Each layer's output, [batch, target, width]."""
    output: Tensor
    cache: list[KeysValues]
    """Each layer's self-attention keys and values, those of earlier calls included."""
    attention: list[Tensor]
    """Each layer's cross-attention, [batch, heads, target, source], if it was asked for."""


CrossAttention = Callable[[int, Attention, Tensor], tuple[Tensor, Tensor | None]]
"""How a policy attends: from a layer's index, block and input to its output and any weights."""


def visible_source(delays: Tensor, source_width: int) -> Tensor:
    """Map delays [...] to a mask [..., source]; True means already read."""
    return torch.arange(source_width, device=delays.device) < delays[..., None]


def attend_to_prefix(memory: Sequence[KeysValues], delays: Tensor, weights: bool) -> CrossAttention:
    """Ordinary attention over the first `delays` [batch, target] source pieces."""
    visible = visible_source(delays, memory[0].keys.shape[2])

    def attend(layer: int, block: Attention, states: Tensor) -> tuple[Tensor, Tensor | None]:
        if not weights:
            return block(states, memory[layer], visible), None
        attention = masked_softmax(block.scores(states, memory[layer]), visible[:, None])
        return block.mix(attention, memory[layer]), attention

    return attend


def causal_mask(length: int, device: torch.device) -> Tensor:
    return torch.ones(1, length, length, dtype=torch.bool, device=device).tril()


class Embeddings(nn.Module):
    def __init__(self, shape: Shape, sizes: Sizes) -> None:
        super().__init__()
        rows = {"target": sizes.target}
        if not (shape.tie_embeddings and sizes.joint):
            rows["source"] = sizes.source
        if not shape.tie_embeddings:
            rows["output"] = sizes.target
        self.tables = nn.ParameterDict(
            {name: torch.randn(n, shape.width) * shape.width**-0.5 for name, n in rows.items()}
        )
        self.dropout = Dropout(shape.dropout)
        self.edit: Callable[[int, Tensor], Tensor] | None = None

    def table(self, name: str) -> Tensor:
        table: Tensor = self.tables[name if name in self.tables else "target"]
        return table

    def forward(self, pieces: Tensor, side: str, start: int = 0, copies: int = 1) -> Tensor:
        """Scaled embeddings plus sinusoids, for pieces whose first position is `start`."""
        table = self.table(side)
        width = table.shape[1]
        positions = torch.arange(start, start + pieces.shape[1], device=table.device)
        exponents = torch.arange(0, width, 2, device=table.device, dtype=table.dtype) / -width
        angles = positions[:, None] * 10_000**exponents
        words = nn.functional.embedding(pieces, table)
        words = self.edit(int(side == "target"), words) if self.edit else words
        states = words * width**0.5 + torch.cat([angles.sin(), angles.cos()], dim=1)
        return self.dropout.forward(states.repeat_interleave(copies, 1) if copies > 1 else states)


class Transformer(nn.Module):
    def __init__(self, shape: Shape, sizes: Sizes, causal_encoder: bool) -> None:
        super().__init__()
        self.causal_encoder = causal_encoder
        self.embeddings = Embeddings(shape, sizes)
        self.encoder = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(shape) for _ in range(shape.decoder_layers))
        self.encoder_norm, self.decoder_norm = (
            nn.LayerNorm(shape.width) if shape.norm == "pre" else nn.Identity() for _ in range(2)
        )

    def encode(self, source: Tensor) -> Encoded:
        """Encode pieces [batch, source], padded on the right."""
        real = source != PAD
        mask = causal_mask(source.shape[1], source.device) if self.causal_encoder else real[:, None]
        states, layers = self.embeddings(source, "source"), []
        for layer in self.encoder:
            states = layer(states, mask)
            layers.append(states)
        return Encoded(layers, self.encoder_norm(states), real)

    def memory(self, encoded: Encoded) -> list[KeysValues]:
        """The source as each decoder layer attends to it."""
        return [layer.cross_attention.project(encoded.output) for layer in self._decoder_layers]

    def decode(
        self,
        previous: Tensor,
        attend: CrossAttention,
        cache: Sequence[KeysValues] = (),
        copies: int = 1,
        self_mask: Tensor | None = None,
    ) -> Decoded:
        """Decode whole targets [batch, target], or with a `cache` one more position.

        With `copies`, each position has that many states in a row. `self_mask` can then hide some
        of the earlier states; later ones are always hidden.
        """
        start = cache[0].keys.shape[2] if cache else 0
        states = self.embeddings(previous, "target", start // copies, copies)
        if states.shape[1] > 1:
            causal = causal_mask(start + states.shape[1], states.device)[:, start:]
            self_mask = causal if self_mask is None else causal & self_mask
        layers, caches, weights = [], [], []
        for index, layer in enumerate(self.decoder):
            past = cache[index] if cache else None
            states, seen, cross = layer(states, self_mask, past, functools.partial(attend, index))
            layers.append(states)
            caches.append(seen)
            weights += [] if cross is None else [cross]
        return Decoded(layers, self.decoder_norm(states), caches, weights)

    def log_probs(self, states: Tensor) -> Tensor:
        """Map decoder outputs [..., width] to [..., vocabulary], in float32 or better."""
        logits = project(states, self.embeddings.table("output"))
        return logits.log_softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))

    @property
    def _decoder_layers(self) -> list[DecoderLayer]:
        return [layer for layer in self.decoder if isinstance(layer, DecoderLayer)]
