"""A third kind of network: one stack of layers reads the source and writes the target."""

from dataclasses import dataclass

import torch
from torch import nn

from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.networks.base import Decoded, Encoded, Network, causal_mask
from simtune_trainables.networks.layers import EncoderLayer, masked_softmax
from simtune_trainables.networks.settings import Shape
from simtune_trainables.networks.transformer import Embeddings


@dataclass(frozen=True)
class Read(Encoded):
    seen: tuple = ()


class DecoderOnly(Network):
    section = "decoder_only"

    def __init__(self, shape, tokenizer):
        super().__init__(shape, tokenizer)
        self.embeddings = Embeddings(shape, tokenizer)
        self.layers = nn.ModuleList(EncoderLayer(shape) for _ in range(shape.decoder_layers))

    @classmethod
    def open(cls, folder, section, dropout):
        return cls(Shape(**section), Vocabularies.open(folder))

    def save(self, folder):
        return self.shape.model_dump()

    def word_vectors(self, pieces, side):
        return self.embeddings.table("target")[pieces]

    def embedding_tables(self):
        return list(self.embeddings.parameters())

    def _embedded(self, pieces, side, start=0):
        words = self.word_vectors(pieces, side)
        return self.embeddings(self.edit(side, words) if self.edit else words, start)

    def encode(self, source):
        layers, seen = [self._embedded(source, 0)], []
        for layer in self.layers:
            states, own = layer.self_attention(
                layers[-1], causal_mask(source.shape[1], self.device)
            )
            layers.append(layer.feed_forward(states))
            seen.append(own)
        return Read(layers[1:], layers[-1], source != 0, seen=tuple(seen))

    def memory(self, encoded):
        return list(encoded.seen)

    def decode(self, previous, attend, cache=(), copies=1, self_mask=None):
        start = cache[0].keys.shape[2] if cache else 0
        states, read = self._embedded(previous, 1, start), attend.visible
        earlier = causal_mask(start + previous.shape[1], self.device)[:, start:]
        visible = torch.cat([read, earlier.expand(len(read), -1, -1)], dim=2)
        found = Decoded([], states, [], [])
        for index, layer in enumerate(self.layers):
            block, residual = layer.self_attention.attention, layer.self_attention.residual
            own = block.project(inputs := residual.enter(states))
            found.cache.append(cache[index].extend(own) if cache else own)
            both = attend.memory[index].extend(found.cache[-1])
            weights = masked_softmax(block.scores(inputs, both), visible[:, None])
            states = layer.feed_forward(residual.leave(states, block.mix(weights, both)))
            found.layers.append(states)
            found.attention.append(nn.functional.normalize(weights[..., : read.shape[2]], 1, -1))
        return Decoded(found.layers, states, found.cache, found.attention)

    def log_probs(self, states):
        return (states @ self.embeddings.table("output").T).log_softmax(dim=-1)
