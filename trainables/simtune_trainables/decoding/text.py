"""Translate lines of text, and the `decoding` stage that does so for a split."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.data.batches import Batch, by_length, pad, send
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding.beam import beam_search
from simtune_trainables.decoding.fit import (
    check_lengths,
    check_letters,
    check_units,
    length_problem,
)
from simtune_trainables.decoding.greedy import Hypothesis, forced, greedy
from simtune_trainables.decoding.health import degenerate
from simtune_trainables.decoding.translation import Translation, word_map, write_decoding
from simtune_trainables.models.any import AnyModel, open_input
from simtune_trainables.models.translator import TrainedModel
from simtune_trainables.policies.settings import Latency

_BATCH_TOKENS = 4096
_NOTHING = Translation("", [], [], [], 0, [])
_DIRECTION_SAMPLE, _NEARLY_ALL = 20, 0.9


def translate(
    model: AnyModel,
    lines: Sequence[str],
    latency: Latency,
    references: Sequence[str] = (),
    beam: int = 1,
) -> list[Translation]:
    """One translation for each normalised line. An empty line gives an empty translation."""
    coder, translations = model.vocabularies, [_NOTHING] * len(lines)
    for group, source in _batches(model, [coder.body(line, 0) for line in lines], beam):
        own = [lines[i] for i in group]
        if isinstance(model, TrainedModel):
            pairs = zip(_search(model, source, latency, beam), own, strict=True)
            found = [in_words(hypothesis, line, model.vocabularies) for hypothesis, line in pairs]
        else:
            found = model.translate(source, own, beam)
        if references:
            targets = [coder.encode(references[i], 1) for i in group]
            totals = _log_probs(model, source, targets, latency)
            found = [replace(t, reference_log_prob=s) for t, s in zip(found, totals, strict=True)]
        for i, translation in zip(group, found, strict=True):
            translations[i] = translation
    return translations


def output_pieces(
    model: AnyModel, bodies: Sequence[list[int]], latency: Latency, beam: int
) -> list[list[int]]:
    """From the pieces of sources to those of their outputs, both without end marks."""
    outputs: list[list[int]] = [[] for _ in bodies]
    for group, source in _batches(model, bodies, beam):
        if isinstance(model, TrainedModel):
            found = [each.pieces[:-1] for each in _search(model, source, latency, beam)]
        else:
            found = model.generate(source, beam)
        for i, pieces in zip(group, found, strict=True):
            outputs[i] = pieces
    return outputs


def _batches(
    model: AnyModel, bodies: Sequence[list[int]], beam: int
) -> Iterator[tuple[list[int], Tensor]]:
    """The indices and the padded pieces of sources of like length, without the empty ones."""
    indices = [i for i, body in enumerate(bodies) if body]
    sources = [model.vocabularies.framed(bodies[i], 0) for i in indices]
    # A downloaded model's vocabulary can be sixty times the size of ours.
    limit = _BATCH_TOKENS // beam // (1 if isinstance(model, TrainedModel) else 4)
    for group in by_length(list(map(len, sources)), limit):
        source = send(pad([sources[i] for i in group]), model.translator.device)
        yield [indices[i] for i in group], source


def _search(model: TrainedModel, source: Tensor, latency: Latency, beam: int) -> list[Hypothesis]:
    if beam == 1:
        return greedy(model.translator, source, latency, caps=model.caps)
    if model.translator.policy.settings.type != "offline":
        raise InputError("a simultaneous model cannot take a word back; leave the beam at 1")
    return beam_search(model.translator, source, beam, model.caps)


def _log_probs(
    model: AnyModel, source: Tensor, targets: Sequence[list[int]], latency: Latency
) -> list[float | None]:
    """Of each whole target, and None for one that is longer than the model's positions."""
    batch = Batch(source, pad(targets)[:, : model.positions].to(source.device))
    pieces = (
        forced(model.translator, batch, latency)
        if isinstance(model, TrainedModel)
        else model.forced(batch)
    )
    totals = zip(pieces.sum(dim=1).tolist(), targets, strict=True)
    return [total if len(target) <= pieces.shape[1] else None for total, target in totals]


def check_direction(
    model: AnyModel, sources: Sequence[str], targets: Sequence[str], latency: Latency
) -> None:
    """A model of the other direction finds the sources far likelier outputs than the targets."""
    coder = model.vocabularies
    pairs = [pair for pair in zip(sources, targets, strict=False) if all(pair)]
    pairs = spread(pairs, len(pairs), _DIRECTION_SAMPLE)
    # Nats a piece, one way and the other.
    surprise: list[dict[int, float]] = [{}, {}]
    for side, found in enumerate(surprise):
        bodies = [[] if length_problem(model, p[side]) else coder.body(p[side], 0) for p in pairs]
        for group, source in _batches(model, bodies, 1):
            others = [coder.encode(pairs[i][1 - side], 1) for i in group]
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


def in_words(hypothesis: Hypothesis, line: str, vocabularies: Vocabularies) -> Translation:
    """Words arrive whole, so reading one piece of a word costs all of it."""
    words_read = vocabularies.source.units_read(line)
    delays: list[float] = [words_read[delay - 1] for delay in hypothesis.delays]
    output = vocabularies.target.decode(hypothesis.pieces[:-1])
    picture = None
    if (weights := hypothesis.attention) is not None:
        sources = [read - 1 for read in words_read[:-1]]
        outputs = [bisect.bisect_left(output.last_piece, i) for i in range(len(weights))]
        picture = word_map(weights, sources, outputs, words_read[-1], len(output.last_piece))
    return Translation(
        text=output.text,
        delays=[delays[piece] for piece in output.known_at],
        seen=[delays[piece] for piece in output.last_piece],
        piece_delays=hypothesis.delays,
        source_pieces=len(words_read),
        peak_attention=hypothesis.peak_attention,
        attention=picture,
        capped=hypothesis.capped,
    )


def build_decoding(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_input(workspace), ParallelText.open(workspace.inputs["text"])
    sources, references = list(text.lines(0)), list(text.lines(1)) if text.references else []
    latency, beam = settings["latency"], settings.get("beam", 1)
    check_units(model, text)
    check_lengths(model, sources, "the source")
    check_letters(model, text)
    check_direction(model, sources, references, latency)
    translations = translate(model, sources, latency, references, beam)
    write_decoding(workspace.out, translations, model.vocabularies.units)
    notes = {"beam": f"{beam} for offline models"} if beam > 1 else {}
    if isinstance(model, TrainedModel) and (
        problem := degenerate(model.translator.policy, translations)
    ):
        at = "" if latency is None else f" at latency {latency:g}"
        notes["warning"] = f"the policy{at} {problem}"
    yield Progress(notes=notes)
