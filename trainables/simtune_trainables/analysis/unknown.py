"""Sources with and without an unknown piece: the attribution paper's Figure 1."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from simtune.recipe import Figure, Metric, Progress, Workspace, read_statistics, write_curves
from simtune_trainables.analysis.base import Analysis, count
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.decoding.stage import MODEL_INPUTS, open_inputs
from simtune_trainables.metrics.quality import bleu, chrf

_FIGURES = (
    Figure("unknown_chrf", "Sentence chrF", "Sentences %", bounds=(0, 100)),
    Figure(
        "unknown_people",
        "People's score of the labelled translation",
        "Sentences %",
        True,
        (0, 100),
    ),
)
_metric = partial(
    Metric, table="Sources with and without an unknown piece", figures=_FIGURES, bounds=(0, 100)
)


class Unknown(Analysis):
    analysis: str = "unknown"
    version, inputs = 2, (*MODEL_INPUTS, "scores")
    metrics = {
        "unknown_sources": _metric("Sources with one", None, count, digits=0),
        "bleu_unknown": _metric("BLEU with", "max", bleu),
        "bleu_known": _metric("BLEU without", "max", bleu),
    }

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        model, text = open_inputs(workspace)
        tokenizer, whole = model.tokenizer, read_statistics(workspace.inputs["scores"])
        unknown = np.array([tokenizer.unknown in tokenizer.body(line, 0) for line in text.lines(0)])
        statistics = {"unknown_sources": unknown[:, None].astype(np.float64)}
        curves = {}
        if "bleu" in whole:
            statistics["bleu_unknown"] = whole["bleu"] * unknown[:, None]
            statistics["bleu_known"] = whole["bleu"] * ~unknown[:, None]
            curves["unknown_chrf"] = _histograms(list(map(chrf, whole["chrf"])), unknown.tolist())
        scores = [label.score for label in stored_labels(workspace.inputs["text"]) or []]
        if any(scores):
            curves["unknown_people"] = _histograms(scores, unknown.tolist())
        write_curves(workspace.out, curves)
        yield self.scored(workspace, statistics)


def _histograms(
    scores: Sequence[float | None], unknown: Sequence[bool]
) -> dict[str, list[tuple[float, float]]]:
    """The percent of each group's sentences in ten bands of a score from 0 to 100."""
    lines = {}
    for name, flag in (("with an unknown piece", True), ("without one", False)):
        own = [s for s, has in zip(scores, unknown, strict=True) if has is flag and s is not None]
        if own:
            counts = np.histogram(own, bins=10, range=(0, 100))[0].tolist()
            lines[name] = [(5.0 + 10 * n, 100 * count / len(own)) for n, count in enumerate(counts)]
    return lines
