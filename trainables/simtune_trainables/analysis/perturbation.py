"""How far one inserted piece moves a translation (the attribution paper's Figures 2 and 3)."""

import collections
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import Field

from simtune.recipe import Figure, Metric, Progress, Workspace, write_curves
from simtune_trainables.analysis.base import SEARCH, Analysis
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.text import spread
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.units import split_units
from simtune_trainables.decoding.stage import Search, open_inputs
from simtune_trainables.metrics.quality import bleu, bleu_statistics
from simtune_trainables.metrics.tokenizers import BleuIn

_TABLE = "BLEU against the unperturbed output"
_PITFALL = "a model that ignores its source scores 100"
_FIGURE = Figure("perturbation", "Words before the insertion", _TABLE, bounds=(0, 100))
_metric = partial(
    Metric,
    table=_TABLE,
    pitfall=_PITFALL,
    guard="bleu",
    ignores=SEARCH,
    figures=(_FIGURE,),
    bounds=(0, 100),
)
_FEWEST_IN_A_POINT = 0.1
"""A position is drawn only if this share of the sentences reaches it."""


def word_starts(body: Sequence[int], tokenizer: Tokenizer) -> dict[int, int]:
    """From a count of words to the pieces that they take, wherever a piece ends with a word."""
    pieces, starts = tokenizer.spell(body, 0), {0: 0}

    def words(part: Sequence[str]) -> int:
        return len(split_units("".join(part), tokenizer.units[0]))

    for at in range(1, len(body) + 1):
        if words(pieces[:at]) + words(pieces[at:]) == words(pieces):
            starts.setdefault(words(pieces[:at]), at)
    return starts


class Perturbation(Analysis, Search, BleuIn):
    analysis: str = "perturbation"
    sentences: int = Field(default=200, ge=1)
    version, options = 2, ("sentences",)
    metrics = {
        "robustness": _metric("Robustness", "max", bleu),
        "robustness_frequent": _metric("Robustness to a frequent word", "max", bleu),
    }

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.decoding.text import output_pieces

        model, text = open_inputs(workspace)
        tokenizer, labels = model.tokenizer, stored_labels(workspace.inputs["text"])
        bodies = [tokenizer.body(line, 0) for line in text.lines(0)]
        known = (i for i, body in enumerate(bodies) if body and tokenizer.unknown not in body)
        clean = [i for i in known if not labels or labels[i].hallucinated is False]
        chosen, sources = spread(clean, len(clean), self.sentences), list(text.sentences(0))
        words = (word for i in clean for word in split_units(sources[i], tokenizer.units[0]))
        if not (counts := collections.Counter(word for word in words if word.isalpha())):
            yield Progress(notes={"warning": "every clean source has an unknown piece already"})
            return
        [(frequent, _)] = counts.most_common(1)

        def texts(sources: list[list[int]]) -> list[str]:
            outputs = output_pieces(model, sources, self.latency, self.beam)
            return [tokenizer.text(output, 1) for output in outputs]

        plain = dict(zip(chosen, texts([bodies[i] for i in chosen]), strict=True))
        places = [
            (i, *place) for i in chosen for place in word_starts(bodies[i], tokenizer).items()
        ]
        owners, positions, _ = np.array(places).T
        shown = np.flatnonzero(np.bincount(positions) >= _FEWEST_IN_A_POINT * len(chosen)).tolist()
        options = self.bleu_options(list(plain.values()))
        statistics, curves = {}, {}
        for metric, line, piece in (
            ("robustness", "unknown piece", [tokenizer.unknown]),
            ("robustness_frequent", "frequent word", tokenizer.body(frequent, 0)),
        ):
            outputs = texts([[*bodies[i][:at], *piece, *bodies[i][at:]] for i, _, at in places])
            references = [[plain[i] for i in owners]]
            rows = np.array(bleu_statistics(outputs, references, *options)[0])
            statistics[metric] = np.zeros((text.length, rows.shape[1]))
            np.add.at(statistics[metric], owners, rows)
            points = ((n, bleu(rows[positions == n].sum(axis=0))) for n in shown)
            curves[line] = [(n, score) for n, score in points if score is not None]
        write_curves(workspace.out, {"perturbation": curves})
        note = f"{len(chosen)} sentences; the frequent word is {frequent!r}"
        yield self.scored(workspace, statistics, {"perturbation": note})
