"""How far one inserted piece moves a translation (the attribution paper's Figures 2 and 3)."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from simtune.recipe import Progress, Workspace, write_curves, write_scores
from simtune_trainables.analysis.catalogue import ANALYSES
from simtune_trainables.analysis.common import open_inputs
from simtune_trainables.data.coder import Coder
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.parallel import join_pieces
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import split_units
from simtune_trainables.decoding.text import output_pieces
from simtune_trainables.metrics.quality import bleu, bleu_statistics
from simtune_trainables.metrics.tokenizers import tokenizer_of

_FEWEST_IN_A_POINT = 0.1
"""A position is drawn only if this share of the sentences reaches it."""


def word_starts(body: Sequence[int], coder: Coder) -> dict[int, int]:
    """From a count of words to the pieces that they take, wherever a piece ends with a word."""
    pieces, starts = coder.spell(body, 0), {0: 0}

    def words(part: Sequence[str]) -> int:
        return len(split_units("".join(part), coder.units[0]))

    for at in range(1, len(body) + 1):
        if words(pieces[:at]) + words(pieces[at:]) == words(pieces):
            starts.setdefault(words(pieces[:at]), at)
    return starts


def build_perturbation(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    coder, lines = model.vocabularies, list(text.lines(0))
    labels, bodies = stored_labels(workspace.inputs["text"]), [coder.body(n, 0) for n in lines]
    clean = [
        i
        for i, body in enumerate(bodies)
        if body and coder.unknown not in body and (not labels or labels[i].hallucinated is False)
    ]
    chosen = spread(clean, len(clean), settings["sentences"])
    words = (
        w for i in clean for w in split_units(join_pieces(lines[i], text.marker), coder.units[0])
    )
    counts = collections.Counter(word for word in words if word.isalpha())
    if not counts:
        yield Progress(notes={"warning": "no clean source is without unknown pieces, to perturb"})
        return
    [(frequent, _)] = counts.most_common(1)

    def texts(sources: list[list[int]]) -> list[str]:
        outputs = output_pieces(model, sources, settings["latency"], settings.get("beam", 1))
        return [coder.text(output, 1) for output in outputs]

    plain = dict(zip(chosen, texts([bodies[i] for i in chosen]), strict=True))
    places = [
        (i, position, at) for i in chosen for position, at in word_starts(bodies[i], coder).items()
    ]
    owners, positions, _ = np.array(places).T
    shown = np.flatnonzero(np.bincount(positions) >= _FEWEST_IN_A_POINT * len(chosen)).tolist()
    tokenize = tokenizer_of(settings, list(plain.values()))
    statistics, curves = {}, {}
    for metric, line, piece in (
        ("robustness", "unknown piece", [coder.unknown]),
        ("robustness_frequent", "frequent word", coder.body(frequent, 0)),
    ):
        outputs = texts([[*bodies[i][:at], *piece, *bodies[i][at:]] for i, _, at in places])
        references = [[plain[i] for i in owners]]
        rows = np.array(bleu_statistics(outputs, references, settings["lowercase"], tokenize)[0])
        statistics[metric] = np.zeros((text.length, rows.shape[1]))
        np.add.at(statistics[metric], owners, rows)
        points = ((n, bleu(rows[positions == n].sum(axis=0))) for n in shown)
        curves[line] = [(n, score) for n, score in points if score is not None]
    write_curves(workspace.out, {"perturbation": curves})
    scores = write_scores(workspace.out, statistics, ANALYSES["perturbation"])
    note = f"{len(chosen)} sentences; the frequent word is {frequent!r}"
    yield Progress(metrics=scores, notes={"perturbation": note})
