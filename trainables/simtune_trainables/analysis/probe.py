"""A fresh decoder that learns to rebuild the source from a frozen encoder's output."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from simtune.recipe import Progress
from simtune_trainables.analysis.budget import BATCH_TOKENS, MOST_PIECES, SEED
from simtune_trainables.data.batches import by_length, pad
from simtune_trainables.data.tokenizer import EOS, PAD
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.greedy import greedy
from simtune_trainables.device import seed_torch
from simtune_trainables.models.caps import LEAST
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.base import Encoded, Network
from simtune_trainables.networks.layers import linear
from simtune_trainables.networks.settings import Shape
from simtune_trainables.networks.transformer import Transformer
from simtune_trainables.policies.settings import OfflineSettings
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import fit


class _Rebuilder(Transformer):
    """The encoder under study takes the place of its own. It is no part of its weights."""

    def __init__(self, shape: Shape, studied: Network) -> None:
        super().__init__(shape, Vocabularies.numbered(studied.tokenizer.size(0)))
        del self.encoder, self.encoder_norm
        self._studied = studied.eval().encode
        self.projection = linear(studied.shape.width, shape.width)

    def encode(self, source: Tensor) -> Encoded:
        with torch.no_grad():
            states = self._studied(source).output
            # Encoders differ widely in scale, which says nothing about what they keep.
            states = torch.nn.functional.layer_norm(states, states.shape[-1:])
        return Encoded([], self.projection(states), source != PAD)


class Probe(Translator):
    def __init__(self, studied: Network, shape: Shape) -> None:
        seed_torch(SEED, "probe weights")
        super().__init__(_Rebuilder(shape, studied), OfflineSettings())
        self._tokenizer = studied.tokenizer
        self.to(studied.device)

    def learn(
        self, lines: Sequence[str], train: Train, resume: Path | None = None
    ) -> Iterator[Progress]:
        bodies = (b for line in lines if 0 < len(b := self._tokenizer.body(line, 0)) <= MOST_PIECES)
        pairs = ((self._tokenizer.framed(body, 0), [*body, EOS]) for body in bodies)
        return fit(self, pairs, train, SEED, resume)

    def rebuild(self, lines: Sequence[str]) -> list[str]:
        sources, rebuilt = [self._tokenizer.encode(line, 0) for line in lines], [""] * len(lines)
        caps = LEAST.fitting([(len(source), len(source)) for source in sources])
        for group in by_length(list(map(len, sources)), BATCH_TOKENS):
            batch = pad([sources[i] for i in group]).to(self.device)
            for i, found in zip(group, greedy(self.eval(), batch, None, caps=caps), strict=True):
                rebuilt[i] = self._tokenizer.text(found.pieces[:-1], 0) if lines[i] else ""
        return rebuilt
