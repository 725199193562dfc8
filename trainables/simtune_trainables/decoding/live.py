"""Translate one sentence while its words are still arriving."""

import copy
import warnings

import torch

from simtune.recipe import InputError
from simtune_trainables.data.parallel import join_pieces
from simtune_trainables.data.text import normalise
from simtune_trainables.data.tokenizer import BOS, Tokenizer
from simtune_trainables.data.units import join_units, split_units
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.greedy import allowed
from simtune_trainables.decoding.ruled import RuledDecoder
from simtune_trainables.decoding.threads import torch_threads
from simtune_trainables.models.model import Model
from simtune_trainables.policies.base import Stream
from simtune_trainables.policies.settings import Latency


def extended(line: str, word: str, tokenizer: Tokenizer) -> str:
    """A source with one more word."""
    words = [*line.split(), *normalise(word).split()]
    return join_units(words, "word" if tokenizer.marker else tokenizer.units[0])


class Sentence:
    """Gives batch decoding's words and delays. A rule must learn of the end with the last word."""

    def __init__(self, model: Model, latency: Latency, threads: int = 1) -> None:
        self._model, self._threads, rule = model, threads, model.usage.rule
        self._decoder = RuledDecoder(model, rule.at(latency), 1) if rule else _Live(model, latency)
        self._line, self._returned, self._source_ended = "", 0, False
        self._pieces: list[int] = []
        self.finished = False
        """Whether the translation has ended, which can happen before its source does."""

    @property
    def text(self) -> str:
        """The output so far, whose last word may be incomplete until it is `finished`."""
        return self._model.tokenizer.text(self._pieces, 1)

    @property
    def unread(self) -> list[str]:
        """The source words after those at which the model ended its translation."""
        # No rule lets an output end before its source.
        if not (self.finished and self._line and isinstance(self._decoder, _Live)):
            return []
        tokenizer = self._model.tokenizer
        read = tokenizer.units_read(self._line)[: self._decoder.delay][-1]
        return split_units(join_pieces(self._line, tokenizer.marker), tokenizer.units[0])[read:]

    def push(self, word: str, last: bool = False) -> list[str]:
        """Read one more source word, and return the output words that are now complete."""
        if self._source_ended:
            raise ValueError("this sentence's source has ended; call start() for the next one")
        tokenizer = self._model.tokenizer
        line = extended(self._line, word, tokenizer)
        if problem := length_problem(self._model, line):
            raise InputError(f"with this word, {problem}, with finish() and then start()")
        self._line, self._source_ended = line, last
        if line and not self.finished:
            with torch_threads(self._threads):
                self._decoder.read([line], last)
            self._pieces = self._decoder.pieces(0)
            if self._pieces[-1:] == [tokenizer.frame.end]:
                self._pieces, self.finished = self._pieces[:-1], True
        self.finished |= last
        if word and self.unread:
            warnings.warn(
                "the model ended this sentence early, so the words in `unread` are not translated; "
                "to translate them too, use stream() in place of start()",
                stacklevel=2,
            )
        output = tokenizer.output(self._pieces)
        known = sum(self.finished or piece < len(self._pieces) for piece in output.known_at)
        ready = split_units(output.text, tokenizer.units[1])[self._returned : known]
        self._returned = known
        return ready

    def finish(self) -> list[str]:
        """End the source, if its last word was pushed without `last`."""
        return self.push("", last=True)


class _Live:
    """One sentence under the policy that its model was trained with."""

    def __init__(self, model: Model, latency: Latency) -> None:
        self._model, self._latency, self._written = model, latency, [BOS]
        self._settled: tuple[Stream, int] | None = None
        """The stream after as many steps as no later source can change the states of."""
        self.delay = 0
        """The source pieces that it had read when it wrote its latest piece."""

    def pieces(self, index: int) -> list[int]:
        return self._written[1 + self._model.translator.network.forced_steps :]

    @torch.no_grad()
    def read(self, lines: list[str], ended: bool) -> None:
        """Go on until the policy asks for a piece that has not arrived.

        The end mark stands in for that piece. No policy lets unread source affect what it writes,
        so all that is written without reading it is final.
        """
        translator, tokenizer = self._model.translator, self._model.tokenizer
        network, caps, pieces = translator.network, self._model.usage.caps, self._written
        body = tokenizer.body(lines[0], 0)
        arrived = len(body) + ended * len(tokenizer.frame.source_tail)
        if self._settled and not ended and self._settled[0].must_read() > arrived:
            return
        encoded = network.encode(torch.tensor([tokenizer.framed(body, 0)], device=network.device))
        if self._settled is None:
            self._settled = translator.policy.stream(network, encoded, self._latency), 0
        stream, step = copy.copy(self._settled[0]), self._settled[1]
        stream.read(encoded)
        while pieces[-1] != tokenizer.frame.end and (ended or stream.must_read() <= arrived):
            written = stream.step(torch.tensor([pieces[step]], device=network.device))
            if written.delays > arrived:
                return
            if step + 1 == len(pieces):
                pieces.append(
                    int(allowed(network, caps, written.log_probs, written.delays, step).argmax())
                )
                self.delay = int(written.delays)
            # States that looked beyond what has arrived are computed again when it does.
            if step == self._settled[1] and (written.horizon or written.delays) <= arrived:
                self._settled = copy.copy(stream), step + 1
            step += 1
