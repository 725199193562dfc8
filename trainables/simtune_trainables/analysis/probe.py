"""BLEU_AE (KD-SiMT, section 5): how much of its source a frozen encoder keeps.

A fresh decoder learns to rebuild the source from the encoder's output, with the same shape, budget
and seed for every system.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from simtune.recipe import Progress, Workspace, write_details, write_scores
from simtune_trainables.analysis.catalogue import PROBE
from simtune_trainables.analysis.common import open_inputs
from simtune_trainables.data.batches import BatchStream, by_length, pad
from simtune_trainables.data.coder import Coder
from simtune_trainables.data.corpus import Corpus
from simtune_trainables.data.encoded import write_pairs
from simtune_trainables.data.text import spread
from simtune_trainables.data.vocabulary import EOS, PAD
from simtune_trainables.decoding.greedy import greedy
from simtune_trainables.metrics.quality import bleu_statistics
from simtune_trainables.metrics.tokenizers import tokenizer_of
from simtune_trainables.models.caps import LEAST
from simtune_trainables.models.folder import WEIGHTS_FILE
from simtune_trainables.models.formats import read_tensors, write_tensors
from simtune_trainables.models.layers import linear
from simtune_trainables.models.network import Network
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Encoded, Sizes, Transformer
from simtune_trainables.models.translator import Translator
from simtune_trainables.policies.settings import OfflineSettings
from simtune_trainables.training.objective import Objective
from simtune_trainables.training.schedule import seed_torch
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer

_SEED, _MOST_SENTENCES, _MOST_PIECES, _BATCH_TOKENS = 1, 1_000_000, 200, 2048


class _Rebuilder(Transformer):
    """The encoder under study takes the place of its own. It is no part of its weights."""

    def __init__(self, shape: Shape, sizes: Sizes, studied: Network, width: int) -> None:
        super().__init__(shape, sizes, causal_encoder=False)
        del self.encoder, self.encoder_norm
        self._states = studied.eval().encoder_states
        self.projection = linear(width, shape.width)

    def encode(self, source: Tensor) -> Encoded:
        with torch.no_grad():
            states = self._states(source)
            # Encoders differ widely in scale, which says nothing about what they keep.
            states = torch.nn.functional.layer_norm(states, states.shape[-1:])
        return Encoded([], self.projection(states), source != PAD)


class Probe(Translator):
    @classmethod
    def over(cls, studied: Network, coder: Coder, shape: Shape) -> Self:
        seed_torch(_SEED, "probe weights")
        sizes = Sizes(coder.size(0), coder.size(0), joint=True)
        probe = cls(shape, sizes, OfflineSettings())
        with torch.no_grad():
            sample = studied.encoder_states(pad([coder.framed([], 0)]).to(studied.device))
        seed_torch(_SEED, "probe weights")
        probe.network = _Rebuilder(shape, sizes, studied, sample.shape[-1])
        return probe.to(studied.device)

    def learn(
        self, coder: Coder, lines: Sequence[str], train: Train, resume: Path | None = None
    ) -> Iterator[Progress]:
        bodies = (body for line in lines if 0 < len(body := coder.body(line, 0)) <= _MOST_PIECES)
        with tempfile.TemporaryDirectory() as scratch:
            write_pairs(((coder.framed(body, 0), [*body, EOS]) for body in bodies), Path(scratch))
            batches = BatchStream(Corpus(Path(scratch)), train.batch_tokens, _SEED)
            yield from Trainer(Objective(self), batches, None, train, _SEED).run(resume)

    def rebuild(self, coder: Coder, lines: Sequence[str]) -> list[str]:
        sources, rebuilt = [coder.encode(line, 0) for line in lines], [""] * len(lines)
        caps = LEAST.fitting([(len(source), len(source)) for source in sources])
        for group in by_length(list(map(len, sources)), _BATCH_TOKENS):
            batch = pad([sources[i] for i in group]).to(self.device)
            for i, hypothesis in zip(
                group, greedy(self.eval(), batch, None, caps=caps), strict=True
            ):
                rebuilt[i] = coder.text(hypothesis.pieces[:-1], 0) if lines[i] else ""
        return rebuilt


def build_probe(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    probe = Probe.over(model.translator, model.vocabularies, Shape(**settings["model"]))
    lines = spread(text.lines(0), text.length, _MOST_SENTENCES)
    yield from probe.learn(model.vocabularies, lines, Train(**settings["train"]), workspace.resume)
    write_tensors(workspace.out / WEIGHTS_FILE, probe.state_dict())


def build_reconstruction(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    probe = Probe.over(model.translator, model.vocabularies, Shape(**settings["model"]))
    probe.load_state_dict(read_tensors(workspace.inputs["probe"] / WEIGHTS_FILE))
    rebuilt = probe.rebuild(model.vocabularies, list(text.lines(0)))
    sources = list(text.sentences(0))
    tokenize = tokenizer_of(settings, sources)
    rows, _ = bleu_statistics(rebuilt, [sources], settings["lowercase"], tokenize)
    write_details(workspace.out, {"reconstruction": rebuilt})
    statistics = {"bleu_ae": np.array(rows, dtype=np.float64)}
    yield Progress(metrics=write_scores(workspace.out, statistics, PROBE))
