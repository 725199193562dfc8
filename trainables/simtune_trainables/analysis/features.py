"""The attribution paper's four features of each output piece, and their Table 3."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from simtune.recipe import Metric, Progress, Workspace, write_details, write_scores
from simtune_trainables.analysis.base import SEARCH, SUBSETS, Analysis, hallucinated
from simtune_trainables.data.labels import stored_labels
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.stage import MODEL_INPUTS, Search, open_inputs
from simtune_trainables.limits import MOST_STEPS
from simtune_trainables.networks.settings import Baseline

FEATURES = {
    "source_entropy": "Source entropy",
    "prefix_entropy": "Prefix entropy",
    "source_variation": "Source variation",
    "prefix_variation": "Prefix variation",
}
_BY_SUBSET = {f"{f}_{s}": f"{label}, {s}" for f, label in FEATURES.items() for s in SUBSETS}
_mean = partial(
    Metric, table="Attribution features: means", judges=("judge",), ignores=SEARCH, bounds=(0, None)
)
_sd = partial(_mean, table="Attribution features: standard deviations")
_CHECKPOINT_EVERY = 25
_MOST_LEFT_OUT = 0.05
"""The share of the sentences that may fail to converge. More would bias the others' means."""


def _deviation(summed: Sequence[float]) -> float | None:
    total, squares, count = summed
    return math.sqrt(max(0, squares / count - (total / count) ** 2)) if count else None


class Features(Analysis, Search):
    analysis: str = "features"
    sentences: int = Field(default=200, ge=1)
    steps: int = Field(default=64, ge=1, le=MOST_STEPS)
    """Points on the path of Integrated Gradients."""
    baseline: Baseline = "auto"
    version, options = 2, ("sentences", "steps", "baseline")
    inputs = (*MODEL_INPUTS, "judge")
    metrics = {
        **{name: _mean(label, None) for name, label in _BY_SUBSET.items()},
        "completeness_gap": _mean("Gap (nats)", None, digits=3),
        "completeness_gap_percent": _mean("Median gap %", None),
        **{
            f"{n}_sd": _sd(f"SD {label.lower()}", None, _deviation)
            for n, label in _BY_SUBSET.items()
        },
    }

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.analysis.integrated import integrated_gradients
        from simtune_trainables.decoding.fit import length_problem
        from simtune_trainables.decoding.text import output_pieces

        model, text = open_inputs(workspace)
        tokenizer, lines, resume = model.tokenizer, list(text.lines(0)), workspace.resume
        flags = hallucinated(workspace.inputs)
        labels = stored_labels(workspace.inputs["text"]) or []
        judged = [label.translation for label in labels if label.translation is not None]
        usable = [
            i
            for i, flag in enumerate(flags)
            if flag is not None
            and lines[i]
            and (not judged or (judged[i] and not length_problem(model, judged[i], 1)))
        ]
        chosen = spread(usable, len(usable), self.sentences)
        sources = [tokenizer.body(lines[i], 0) for i in chosen]
        if judged:
            outputs = [tokenizer.body(judged[i], 1) for i in chosen]
        else:
            outputs = output_pieces(model, sources, self.latency, self.beam)
        found = json.loads((resume / "found.json").read_text()) if resume else []

        def save(folder: Path) -> None:
            (folder / "found.json").write_text(json.dumps(found))

        for source, output in list(zip(sources, outputs, strict=True))[len(found) :]:
            whole = tokenizer.framed(source, 0), tokenizer.framed(output, 1)
            explanation = integrated_gradients(
                model.translator, *whole, self.latency, self.baseline, self.steps
            )
            # The end mark is no piece of the translation.
            found.append(
                {
                    "pieces": tokenizer.spell(output, 1),
                    "features": explanation.features[:-1].tolist(),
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
                f"Integrated Gradients did not converge for {failed} of {len(chosen)} sentences, "
                f"so {outcome}; raise evaluate.features.steps, or try the other "
                "evaluate.features.baseline"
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
    scores = write_scores(out, statistics, Features.metrics)
    relative = [
        100 * gap / abs(difference)
        for sentence in found.values()
        for gap, difference in zip(sentence["gaps"], sentence["differences"], strict=True)
        if difference
    ]
    return scores | ({"completeness_gap_percent": float(np.median(relative))} if relative else {})
