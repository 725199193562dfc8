"""Translate lines of text."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch, by_length, pad, send
from simtune_trainables.data.text import spread
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.decoding.beam import beam_search
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.greedy import Hypothesis, forced, greedy
from simtune_trainables.decoding.ruled import RuledDecoder
from simtune_trainables.decoding.translation import Translation, word_map
from simtune_trainables.models.model import Model
from simtune_trainables.policies.settings import Latency

_NOTHING = Translation("", [], [], [], 0, [])
_DIRECTION_SAMPLE, _NEARLY_ALL = 20, 0.9


def translate(
    model: Model,
    lines: Sequence[str],
    latency: Latency,
    references: Sequence[str] = (),
    beam: int = 1,
) -> list[Translation]:
    """One translation for each normalised line. An empty line gives an empty translation.

    `references` are scored under the trained policy, and so not where a rule takes its place.
    """
    tokenizer, rule, translations = model.tokenizer, model.usage.rule, [_NOTHING] * len(lines)
    for group, source in _batches(model, [tokenizer.body(line, 0) for line in lines], beam):
        own = [lines[i] for i in group]
        hypotheses = _hypotheses(model, own, source, latency, beam)
        found = [_in_words(*pair, tokenizer) for pair in zip(hypotheses, own, strict=True)]
        if references and not rule:
            targets = [tokenizer.encode(references[i], 1) for i in group]
            totals = _log_probs(model, source, targets, latency)
            found = [replace(t, reference_log_prob=s) for t, s in zip(found, totals, strict=True)]
        for i, translation in zip(group, found, strict=True):
            translations[i] = translation
    return translations


def hypotheses_of(model: Model, lines: Sequence[str], latency: Latency) -> dict[int, Hypothesis]:
    """By the index of each line that is not empty, under the model's policy or its rule."""
    found: dict[int, Hypothesis] = {}
    for group, source in _batches(model, [model.tokenizer.body(line, 0) for line in lines], 1):
        own = _hypotheses(model, [lines[i] for i in group], source, latency, 1)
        found |= zip(group, own, strict=True)
    return found


def _hypotheses(
    model: Model, lines: Sequence[str], source: Tensor, latency: Latency, beam: int
) -> list[Hypothesis]:
    if (rule := model.usage.rule) is None or beam > 1:
        return _search(model, source, latency, beam)
    (decoder := RuledDecoder(model, rule.at(latency), len(lines))).read(lines, ended=True)
    return list(map(decoder.hypothesis, range(len(lines))))


def output_pieces(
    model: Model, bodies: Sequence[list[int]], latency: Latency, beam: int
) -> list[list[int]]:
    """From the pieces of sources to those of their outputs, under the trained policy."""
    outputs: list[list[int]] = [[] for _ in bodies]
    for group, source in _batches(model, bodies, beam):
        for i, hypothesis in zip(group, _search(model, source, latency, beam), strict=True):
            outputs[i] = hypothesis.pieces[:-1]
    return outputs


def _batches(
    model: Model, bodies: Sequence[list[int]], beam: int
) -> Iterator[tuple[list[int], Tensor]]:
    """The indices and the padded pieces of sources of like length, without the empty ones."""
    indices, network = [i for i, body in enumerate(bodies) if body], model.translator.network
    sources = [model.tokenizer.framed(bodies[i], 0) for i in indices]
    for group in by_length(list(map(len, sources)), network.decoding_tokens // beam):
        yield [indices[i] for i in group], send(pad([sources[i] for i in group]), network.device)


def _search(model: Model, source: Tensor, latency: Latency, beam: int) -> list[Hypothesis]:
    if beam == 1:
        return greedy(model.translator, source, latency, caps=model.usage.caps)
    if model.usage.rule or model.translator.policy.settings.type != "offline":
        raise InputError("a simultaneous model cannot take a word back; leave the beam at 1")
    return beam_search(model.translator, source, beam, model.usage.caps)


def _log_probs(
    model: Model, source: Tensor, targets: Sequence[list[int]], latency: Latency
) -> list[float | None]:
    """Of each whole target, and None for one that is longer than the model's positions."""
    batch = Batch(source, pad(targets)[:, : model.translator.network.positions].to(source.device))
    pieces = forced(model.translator, batch, latency)
    totals = zip(pieces.sum(dim=1).tolist(), targets, strict=True)
    return [total if len(target) <= pieces.shape[1] else None for total, target in totals]


def check_direction(
    model: Model, sources: Sequence[str], targets: Sequence[str], latency: Latency
) -> None:
    """A model of the other direction finds the sources far likelier outputs than the targets."""
    tokenizer = model.tokenizer
    pairs = [pair for pair in zip(sources, targets, strict=False) if all(pair)]
    pairs = spread(pairs, len(pairs), _DIRECTION_SAMPLE)
    # Nats a piece, one way and the other.
    surprise: list[dict[int, float]] = [{}, {}]
    for side, found in enumerate(surprise):
        bodies = [
            [] if length_problem(model, p[side]) else tokenizer.body(p[side], 0) for p in pairs
        ]
        for group, source in _batches(model, bodies, 1):
            others = [tokenizer.encode(pairs[i][1 - side], 1) for i in group]
            totals = _log_probs(model, source, others, latency)
            found |= {i: -t / len(o) for i, t, o in zip(group, totals, others, strict=True) if t}
    ahead, back = surprise
    likelier = sum(2 * back[i] + 1 < ahead[i] for i in ahead.keys() & back.keys())
    if pairs and likelier >= _NEARLY_ALL * len(pairs):
        raise InputError(
            "this model translates in the other direction: it finds the sources, such as "
            f"{pairs[0][0][:40]!r}, far likelier as outputs than their references; swap the two "
            "sides' files, or name a model of this direction"
        )


def _in_words(hypothesis: Hypothesis, line: str, tokenizer: Tokenizer) -> Translation:
    """Words arrive whole, so reading one piece of a word costs all of it."""
    words_read, output = tokenizer.units_read(line), tokenizer.output(hypothesis.pieces[:-1])
    piece_delays = [min(delay, len(words_read)) for delay in hypothesis.delays]
    delays = hypothesis.words_read or [words_read[delay - 1] for delay in piece_delays]
    weights, sources = hypothesis.attention, [read - 1 for read in words_read[:-1]]
    outputs = [bisect.bisect_left(output.last_piece, i) for i in range(len(weights))]
    return Translation(
        text=output.text,
        delays=[delays[piece] for piece in output.known_at],
        seen=[delays[piece] for piece in output.last_piece],
        piece_delays=piece_delays,
        source_pieces=len(words_read),
        peak_attention=weights.max(axis=0, initial=0).tolist(),
        attention=word_map(weights, sources, outputs, words_read[-1], len(output.last_piece)),
        capped=hypothesis.capped,
    )
