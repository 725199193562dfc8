"""Translate one sentence while its words are still arriving."""

import copy
import os
from dataclasses import dataclass, replace

import torch

from simtune.recipe import InputError
from simtune.stored import Home
from simtune_trainables.data.text import normalise
from simtune_trainables.data.units import join_units, split_units
from simtune_trainables.data.vocabulary import BOS, EOS
from simtune_trainables.decoding.greedy import choose_pieces
from simtune_trainables.limits import too_long
from simtune_trainables.models.caps import caps_of
from simtune_trainables.models.folder import locate_model
from simtune_trainables.models.translator import TrainedModel
from simtune_trainables.policies.base import Stream
from simtune_trainables.policies.settings import Latency


class StreamingTranslator:
    """A trained model at one latency. `model` is an exported folder, or an id in the store."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        latency: float | None = None,
        *,
        home: Home = None,
        device: str = "cpu",
    ) -> None:
        opened = TrainedModel.open(locate_model(model, home), torch.device(device))
        self._model = replace(opened, caps=caps_of(model, home))
        self._latency = self._model.latency(latency)

    def start(self) -> "Sentence":
        return Sentence(self._model, self._latency)


@dataclass
class _Settled:
    """The stream after as many pieces as no later source can change the states of."""

    stream: Stream
    pieces: int = 0


class Sentence:
    """Gives exactly the words, at exactly the delays, that batch decoding gives."""

    def __init__(self, model: TrainedModel, latency: Latency) -> None:
        self._model, self._latency = model, latency
        self._words: list[str] = []
        self._pieces: list[int] = []
        self._settled: _Settled | None = None
        self._returned = 0
        self._source_ended = False
        self.finished = False
        """Whether the translation has ended, which can happen before its source does."""

    @property
    def text(self) -> str:
        """The output so far, whose last word may be incomplete until it is `finished`."""
        return self._model.vocabularies.target.decode(self._pieces).text

    def push(self, word: str, last: bool = False) -> list[str]:
        """Read one more source word, and return the output words that are now complete."""
        if self._source_ended:
            raise ValueError("this sentence's source has ended; call start() for the next one")
        words = [*self._words, *normalise(word).split()]
        joined = join_units if self._model.vocabularies.units[0] == "character" else " ".join
        if problem := too_long(len(joined(words))):
            raise InputError(f"with this word, {problem}, with finish() and then start()")
        self._words = words
        self._source_ended = last
        if self._words and not self.finished:
            self._write()
        self.finished |= last
        target = self._model.vocabularies.target
        output = target.decode(self._pieces)
        known = sum(self.finished or piece < len(self._pieces) for piece in output.known_at)
        ready, self._returned = split_units(output.text, target.unit)[self._returned : known], known
        return ready

    def finish(self) -> list[str]:
        """End the source, if its last word was pushed without `last`."""
        return self.push("", last=True)

    @torch.no_grad()
    def _write(self) -> None:
        """Go on until the policy asks for a piece that has not arrived.

        EOS stands in for that piece. No policy lets unread source affect what it writes, so all
        that is written without reading it is final.
        """
        translator = self._model.translator
        pieces = self._model.vocabularies.source.encode(" ".join(self._words))
        arrived = len(pieces) + self._source_ended
        encoded = translator.network.encode(
            torch.tensor([[*pieces, EOS]], device=translator.device)
        )
        if self._settled is None:
            self._settled = _Settled(
                translator.policy.stream(translator.network, encoded, self._latency)
            )
        stream, index = copy.copy(self._settled.stream), self._settled.pieces
        stream.read(encoded)
        while not self.finished:
            previous = self._pieces[index - 1] if index else BOS
            written = stream.step(torch.tensor([previous], device=translator.device))
            if written.delays > arrived:
                return
            if index == len(self._pieces):
                piece = int(choose_pieces(written, index, self._model.caps))
                self.finished = piece == EOS
                self._pieces += [] if self.finished else [piece]
            # States that looked beyond what has arrived are computed again when it does.
            if index == self._settled.pieces and (written.horizon or written.delays) <= arrived:
                self._settled = _Settled(copy.copy(stream), index + 1)
            index += 1
