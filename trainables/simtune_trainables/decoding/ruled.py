"""Decode under a test-time rule. The network is only ever given the words that have been read.

All sentences of a batch read in step. After each read they are decoded together from the shortest
output on, and those that are ahead retrace what they have written.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simtune.recipe import InputError
from simtune_trainables.data.batches import pad, send
from simtune_trainables.data.tokenizer import BOS, PAD, UNKNOWN_TEXT
from simtune_trainables.decoding.greedy import Hypothesis, allowed, most_pieces
from simtune_trainables.models.model import Model
from simtune_trainables.networks.base import Decoded, Encoded, attend_to_prefix
from simtune_trainables.networks.layers import KeysValues
from simtune_trainables.rules.base import Rule, Step


class _Piece(NamedTuple):
    id: int
    log_prob: float
    attention: list[float]
    pieces_read: int
    words_read: int


@dataclass
class _Sentence:
    written: list[_Piece] = field(default_factory=list)
    """With any language token, once the piece after that is written."""
    hypotheses: list[list[int]] = field(default_factory=list)
    source: list[int] = field(default_factory=list)
    words: list[int] = field(default_factory=list)
    """The number of each source piece's word."""
    words_read: int = 0
    ended: bool = False


class _Rows(NamedTuple):
    """The sentences that are being decoded, batch first."""

    numbers: Tensor
    source: Tensor
    words: Tensor
    content: Tensor
    ended: Tensor
    written: Tensor
    """How many pieces each has."""
    inputs: Tensor
    delays: Tensor
    """For each step, the decoder's input and the source that it sees. New steps see the last."""


class RuledDecoder:
    def __init__(self, model: Model, rule: Rule, sentences: int) -> None:
        self._model, self._rule, self._network = model, rule, model.translator.network
        self._sentences = [_Sentence() for _ in range(sentences)]
        self._open, self._words = list(range(sentences)), 0
        self._cache: list[KeysValues] = []
        """The states that all open sentences have written, if later source cannot change them."""

    def pieces(self, index: int) -> list[int]:
        return [piece.id for piece in self._sentences[index].written[self._network.forced_steps :]]

    def hypothesis(self, index: int) -> Hypothesis:
        """Once its source has ended."""
        sentence, caps = self._sentences[index], self._model.usage.caps
        written, width = sentence.written[self._network.forced_steps :], len(sentence.source)
        attention = np.zeros((len(written) - 1, width))
        for row, piece in zip(attention, written, strict=False):
            row[: len(piece.attention)] = piece.attention[:width]
        whole = torch.tensor(width + len(self._model.tokenizer.frame.source_tail))
        capped = len(attention) >= int(most_pieces(self._network, caps, whole))
        ids, log_probs, _, delays, words = map(list, zip(*written, strict=True))
        return Hypothesis(ids, delays, log_probs, attention, capped, words)

    @torch.no_grad()
    def read(self, lines: Sequence[str], ended: bool) -> None:
        """Go on as far as the text that has arrived allows."""
        tokenizer, size = self._model.tokenizer, self._rule.words_at_a_time()
        lengths = [tokenizer.units_read(line)[-1] for line in lines]
        while self._open and (ended or self._words + size <= min(lengths)):
            self._words += size
            sentences = [self._sentences[index] for index in self._open]
            for index, sentence in zip(self._open, sentences, strict=True):
                sentence.words_read = min(self._words, lengths[index])
                sentence.ended = ended and sentence.words_read == lengths[index]
                sentence.source, sentence.words = tokenizer.prefix(lines[index], self._words)
            for sentence, draft in zip(sentences, self._draft(sentences), strict=True):
                self._write(sentence, sentence.written + draft)
            rows = [row for row, sentence in enumerate(sentences) if not sentence.ended]
            self._open = [self._open[row] for row in rows]
            self._cache = _select(self._cache, self._send(torch.tensor(rows, dtype=torch.long)))

    def _write(self, sentence: _Sentence, pieces: list[_Piece]) -> None:
        first = self._network.forced_steps
        sentence.hypotheses.append([piece.id for piece in pieces[first:]])
        kept = len(pieces) if sentence.ended else self._rule.keeps(sentence.hypotheses)
        if min(kept, len(pieces) - first) > max(0, len(sentence.written) - first):
            sentence.written = pieces[: first + kept]

    def _draft(self, sentences: Sequence[_Sentence]) -> list[list[_Piece]]:
        """What each would write next, until the rule says to read or the output would end."""
        network, end = self._network, self._model.tokenizer.frame.end
        encoded = network.encode(self._send(pad(list(map(self._framed, sentences)))))
        rows, memory = self._as_rows(sentences, encoded), network.memory(encoded)
        start = min(len(sentence.written) for sentence in sentences)
        cache, previous = self._catch_up(rows, memory, start), rows.inputs[:, start]
        drafts: list[list[_Piece]] = [[] for _ in sentences]
        for index in itertools.count(start):
            column = min(index, rows.inputs.shape[1] - 2)
            attend = attend_to_prefix(memory, rows.delays[:, column, None], weights=True)
            decoded = network.decode(previous[:, None], attend, cache)
            step, retracing = self._step(rows, decoded, index), index < rows.written
            writes = self._writes(rows, step, ~retracing)
            chosen = step.log_probs.gather(1, step.piece[:, None])[:, 0]
            found = rows.numbers, step.piece, chosen, step.attention[-1].mean(dim=1)
            for row, piece, log_prob, weights in zip(
                *(f[writes].tolist() for f in found), strict=True
            ):
                own = sentences[row]
                read = len(own.source) + own.ended, own.words_read
                drafts[row].append(_Piece(piece, log_prob, weights, *read))
            going_on = (retracing | writes & (step.piece != end)).nonzero()[:, 0]
            if len(going_on) == 0:
                break
            previous = rows.inputs[:, column + 1].where(retracing, step.piece)[going_on]
            cache = decoded.cache
            if len(going_on) < len(retracing):
                rows = _Rows(*(each[going_on] for each in rows))
                memory, cache = _select(memory, going_on), _select(cache, going_on)
        return drafts

    def _framed(self, sentence: _Sentence) -> list[int]:
        """A causal encoder's end mark stays hidden until the end, as it did in training."""
        frame = self._model.tokenizer.frame
        marked = sentence.ended or self._network.causal_encoder or self._rule.end_mark
        tail = frame.source_tail[0 if marked or not sentence.source else 1 :]
        return [*frame.source_head, *sentence.source, *tail]

    def _as_rows(self, sentences: Sequence[_Sentence], encoded: Encoded) -> _Rows:
        def padded(lists: Iterable[Sequence[int]]) -> Tensor:
            return self._send(pad([each or [0] for each in lists]))

        def is_content(piece: str) -> int:
            return int(UNKNOWN_TEXT in piece or any(map(str.isalnum, piece)))

        spelt = (self._model.tokenizer.spell(s.source, 0) for s in sentences)
        source, ended = padded(s.source for s in sentences), padded([s.ended] for s in sentences)
        inputs = padded([BOS, *(piece.id for piece in s.written), PAD] for s in sentences)
        delays = encoded.lengths[:, None].expand_as(inputs)
        if self._network.causal_encoder:
            now = delays.where(ended, (source != PAD).sum(dim=1, keepdim=True).clamp(min=1))
            then = padded([*(piece.pieces_read for piece in s.written), 0, 0] for s in sentences)
            delays = then.where(then > 0, now)
        return _Rows(
            numbers=torch.arange(len(sentences), device=source.device),
            source=source,
            words=padded(s.words for s in sentences),
            content=padded(list(map(is_content, pieces)) for pieces in spelt).bool(),
            ended=ended[:, 0],
            written=padded([len(s.written)] for s in sentences)[:, 0],
            inputs=inputs,
            delays=delays,
        )

    def _catch_up(self, rows: _Rows, memory: list[KeysValues], steps: int) -> list[KeysValues]:
        """The states of the first steps. An offline model sees them anew after each read."""
        cache = self._cache
        new = slice(cache[0].keys.shape[2] if cache else 0, steps)
        if new.stop > new.start:
            attend = attend_to_prefix(memory, rows.delays[:, new], weights=False)
            cache = self._network.decode(rows.inputs[:, new], attend, cache).cache
        self._cache = cache if self._network.causal_encoder else []
        return cache

    def _step(self, rows: _Rows, decoded: Decoded, index: int) -> Step:
        network, real = self._network, rows.source != PAD
        log_probs = network.log_probs(decoded.output[:, 0])
        choices = allowed(network, self._model.usage.caps, log_probs, rows.delays[:, -1], index)
        head = len(self._model.tokenizer.frame.source_head)
        attention = [a[:, :, 0, head : head + real.shape[1]] for a in decoded.attention]
        return Step(
            position=index - network.forced_steps + 1,
            piece=choices.argmax(dim=1),
            log_probs=log_probs,
            source=rows.source,
            words=rows.words,
            content=rows.content,
            attention=[weights * real[:, None] for weights in attention],
        )

    def _writes(self, rows: _Rows, step: Step, due: Tensor) -> Tensor:
        """No output ends before its source, and a language token needs no leave."""
        possible = (step.piece != self._model.tokenizer.frame.end) & (rows.source[:, 0] != PAD)
        writes = due & (rows.ended | possible)
        asked = (writes & ~rows.ended).nonzero()[:, 0]
        if len(asked) and step.position > 0:
            answer = self._rule.writes(step.select(asked))
            if not isinstance(answer, Tensor) or (answer.dtype, answer.shape) != (
                torch.bool,
                asked.shape,
            ):
                raise InputError(
                    f"{self._rule.type}: `writes` must return a tensor of True or False for each "
                    "sentence, such as `step.pieces_read > 3`"
                )
            writes[asked] = answer
        return writes

    def _send(self, values: Tensor) -> Tensor:
        return send(values, self._network.device)


def _select(layers: Sequence[KeysValues], rows: Tensor) -> list[KeysValues]:
    return [layer.select(rows) for layer in layers]
