"""The attribution paper's four features of each output piece, and their Table 3."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simtune.recipe import Progress, Workspace, write_details, write_scores
from simtune_trainables.analysis.catalogue import ANALYSES, FEATURES, SUBSETS
from simtune_trainables.analysis.common import hallucinated, open_inputs
from simtune_trainables.analysis.integrated import Explanation, integrated_gradients
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.text import output_pieces
from simtune_trainables.losses.attribution import entropy, shares

_CHECKPOINT_EVERY = 25
_MOST_LEFT_OUT = 0.05
"""The share of the sentences that may fail to converge. More would bias the others' means."""


def piece_features(explanation: Explanation) -> Tensor:
    """[output pieces, 4], in the order of `FEATURES`. Those of an empty prefix are 0."""
    source, prefix = explanation.source, explanation.prefix
    # Pairs of neighbours within each piece's own prefix.
    within = torch.arange(1, max(1, prefix.shape[1])) < torch.arange(len(prefix))[:, None]
    variations = shares(source).diff().abs(), shares(prefix).diff().abs() * within
    columns = [entropy(source), entropy(prefix), *(each.sum(dim=1) for each in variations)]
    return torch.stack(columns, dim=1)


def build_features(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    model, text = open_inputs(workspace)
    coder, flags, lines = model.vocabularies, hallucinated(workspace.inputs), list(text.lines(0))
    labels = stored_labels(workspace.inputs["text"]) or []
    judged = [label.translation for label in labels if label.translation is not None]
    usable = [
        i
        for i, flag in enumerate(flags)
        if flag is not None
        and lines[i]
        and (not judged or (judged[i] and not length_problem(model, judged[i], 1)))
    ]
    chosen = spread(usable, len(usable), settings["sentences"])
    sources = [coder.body(lines[i], 0) for i in chosen]
    if judged:
        outputs = [coder.body(judged[i], 1) for i in chosen]
    else:
        outputs = output_pieces(model, sources, settings["latency"], settings.get("beam", 1))
    found = json.loads((workspace.resume / "found.json").read_text()) if workspace.resume else []

    def save(folder: Path) -> None:
        (folder / "found.json").write_text(json.dumps(found))

    for source, output in list(zip(sources, outputs, strict=True))[len(found) :]:
        explanation = integrated_gradients(
            model.translator,
            coder.framed(source, 0),
            coder.framed(output, 1),
            *(settings[key] for key in ("latency", "baseline", "steps")),
        )
        # The end mark is no piece of the translation.
        found.append(
            {
                "pieces": coder.spell(output, 1),
                "features": piece_features(explanation)[:-1].tolist(),
                "converged": explanation.converged,
                "source_length": len(source),
                "gaps": explanation.gaps[:-1].tolist(),
                "differences": explanation.differences[:-1].tolist(),
            }
        )
        if len(found) % _CHECKPOINT_EVERY == 0:
            yield Progress(len(found), len(chosen) + 1, checkpoint=save)
    explained = dict(zip(chosen, found, strict=True))
    trusted = {index for index, sentence in explained.items() if sentence["converged"]}
    failed = len(chosen) - len(trusted)
    if failed > _MOST_LEFT_OUT * len(chosen):
        trusted = set()
    scores = _summarise(explained, trusted, flags, workspace.out)
    counts = [sum(flags[i] is flag for i in trusted) for flag in (True, False)]
    basis = "the labels" if labels else "HR above 20"
    notes = {
        "features": f"{counts[0]} hallucinated and {counts[1]} clean sentences by {basis}, "
        f"explaining {'the labelled translations' if judged else 'the model’s own outputs'}"
    }
    if failed:
        outcome = "they are left out" if trusted else "the features are undefined"
        notes["warning"] = (
            f"Integrated Gradients did not converge for {failed} of {len(chosen)} sentences, so "
            f"{outcome}; raise evaluate.features.steps, or try the other evaluate.features.baseline"
        )
    yield Progress(len(chosen) + 1, len(chosen) + 1, scores, notes=notes)


def _summarise(
    found: Mapping[int, Mapping[str, Any]], trusted: set[int], flags: list[bool | None], out: Path
) -> dict[str, float]:
    """The gaps are those of all sentences, and the features those of the `trusted` ones."""
    sums = np.zeros((len(flags), len(FEATURES), 3))
    gaps = np.zeros((len(flags), 2))
    for index, sentence in found.items():
        values = np.array(sentence["features"]).reshape(-1, len(FEATURES))
        if index in trusted:
            sums[index] = np.stack([values, values**2, values**0], axis=-1).sum(axis=0)
        gaps[index] = sum(sentence["gaps"]), len(values)
    statistics = {"completeness_gap": gaps}
    for subset, flag in SUBSETS.items():
        own = sums * np.array([each is flag for each in flags])[:, None, None]
        for column, feature in enumerate(FEATURES):
            statistics[f"{feature}_{subset}"] = own[:, column, ::2]
            statistics[f"{feature}_{subset}_sd"] = own[:, column]
    columns = {
        name: [found[i][name] if i in trusted else None for i in range(len(flags))]
        for name in ("pieces", "features", "source_length")
    }
    write_details(out, columns | {"features_label": flags})
    scores = write_scores(out, statistics, ANALYSES["features"])
    relative = [
        100 * gap / abs(difference)
        for sentence in found.values()
        for gap, difference in zip(sentence["gaps"], sentence["differences"], strict=True)
        if difference
    ]
    return scores | ({"completeness_gap_percent": float(np.median(relative))} if relative else {})
