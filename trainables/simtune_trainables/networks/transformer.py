"""Our own encoder-decoder, whose cross-attention any policy can take over."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from simtune_trainables.data.tokenizer import PAD, Tokenizer
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.formats import require
from simtune_trainables.networks.base import CrossAttention, Decoded, Encoded, Network, causal_mask
from simtune_trainables.networks.layers import DecoderLayer, Dropout, EncoderLayer, KeysValues
from simtune_trainables.networks.products import project
from simtune_trainables.networks.settings import Shape


class Embeddings(nn.Module):
    def __init__(self, shape: Shape, tokenizer: Tokenizer) -> None:
        super().__init__()
        rows = {"target": tokenizer.size(1)}
        if not (shape.tie_embeddings and tokenizer.joint):
            rows["source"] = tokenizer.size(0)
        if not shape.tie_embeddings:
            rows["output"] = tokenizer.size(1)
        self.tables = nn.ParameterDict(
            {name: torch.randn(n, shape.width) * shape.width**-0.5 for name, n in rows.items()}
        )
        self.dropout = Dropout(shape.dropout)

    def table(self, name: str) -> Tensor:
        table: Tensor = self.tables[name if name in self.tables else "target"]
        return table

    def forward(self, words: Tensor, start: int = 0, copies: int = 1) -> Tensor:
        """Scaled word vectors plus sinusoids. The first position is `start`."""
        width = words.shape[2]
        positions = torch.arange(start, start + words.shape[1], device=words.device)
        exponents = torch.arange(0, width, 2, device=words.device, dtype=words.dtype) / -width
        angles = positions[:, None] * 10_000**exponents
        states = words * width**0.5 + torch.cat([angles.sin(), angles.cos()], dim=1)
        return self.dropout.forward(states.repeat_interleave(copies, 1) if copies > 1 else states)


class Transformer(Network):
    section = "model"

    def __init__(self, shape: Shape, tokenizer: Tokenizer) -> None:
        super().__init__(shape, tokenizer)
        self.embeddings = Embeddings(shape, tokenizer)
        self.encoder = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(shape) for _ in range(shape.decoder_layers))
        self.encoder_norm, self.decoder_norm = (
            nn.LayerNorm(shape.width) if shape.norm == "pre" else nn.Identity() for _ in range(2)
        )

    @classmethod
    def open(cls, folder: Path, section: Mapping[str, Any], dropout: float | None) -> Network:
        require(section, Shape.model_fields)
        changes = {} if dropout is None else {"dropout": dropout}
        return cls(Shape(**{**section, **changes}), Vocabularies.open(folder))

    def save(self, folder: Path) -> Mapping[str, Any]:
        return self.shape.model_dump()

    def word_vectors(self, pieces: Tensor, side: int) -> Tensor:
        return nn.functional.embedding(pieces, self.embeddings.table(("source", "target")[side]))

    def embedding_tables(self) -> list[nn.Parameter]:
        return list(self.embeddings.parameters())

    def _words(self, pieces: Tensor, side: int) -> Tensor:
        words = self.word_vectors(pieces, side)
        return self.edit(side, words) if self.edit else words

    def encode(self, source: Tensor) -> Encoded:
        real = source != PAD
        mask = causal_mask(source.shape[1], source.device) if self.causal_encoder else real[:, None]
        states, layers = self.embeddings(self._words(source, 0)), []
        for layer in self.encoder:
            states = layer(states, mask)
            layers.append(states)
        return Encoded(layers, self.encoder_norm(states), real)

    def memory(self, encoded: Encoded) -> list[KeysValues]:
        layers = (layer for layer in self.decoder if isinstance(layer, DecoderLayer))
        return [layer.cross_attention.project(encoded.output) for layer in layers]

    def decode(
        self,
        previous: Tensor,
        attend: CrossAttention,
        cache: Sequence[KeysValues] = (),
        copies: int = 1,
        self_mask: Tensor | None = None,
    ) -> Decoded:
        start = cache[0].keys.shape[2] if cache else 0
        states = self.embeddings(self._words(previous, 1), start // copies, copies)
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
        logits = project(states, self.embeddings.table("output"))
        return logits.log_softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))
