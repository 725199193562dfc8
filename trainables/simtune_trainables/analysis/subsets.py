"""Quality on parts of a test set: the attribution paper's Table 4 and Figure 1."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from simtune.recipe import (
    Progress,
    Workspace,
    read_statistics,
    write_curves,
    write_details,
    write_scores,
)
from simtune_trainables.analysis.catalogue import ANALYSIS_METRICS, SUBSETS, SUBSETS_TABLE
from simtune_trainables.analysis.common import hallucinated, open_inputs
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.metrics.quality import chrf


def build_subsets(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    inputs, statistics = workspace.inputs, {}
    flags = hallucinated(inputs)
    whole = {
        k: v
        for n in ("scores", "round_trip")
        if n in inputs
        for k, v in read_statistics(inputs[n]).items()
    }
    for subset, flag in SUBSETS.items():
        members = np.array([[each is flag] for each in flags], dtype=np.float64)
        statistics[f"{subset}_sources"] = members
        for name in ("bleu", "bleu_round_trip"):
            if name in whole:
                statistics[f"{name}_{subset}"] = whole[name] * members
    write_details(workspace.out, {"hallucinated": flags})
    basis = "By the test set's labels."
    if "judge" in inputs:
        basis = (
            "By HR above 20 in a fine-tuned system's base, and otherwise in the system itself. "
            "Compare only systems that share a base; the report splits all by the baseline."
        )
    scores = write_scores(workspace.out, statistics, ANALYSIS_METRICS)
    yield Progress(metrics=scores, notes={SUBSETS_TABLE: basis})


def build_unknown(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    coder, whole = model.vocabularies, read_statistics(workspace.inputs["scores"])
    unknown = np.array([coder.unknown in coder.body(line, 0) for line in text.lines(0)])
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
    yield Progress(metrics=write_scores(workspace.out, statistics, ANALYSIS_METRICS))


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
