"""Quality on hallucinated and on clean sources: the attribution paper's Table 4."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simtune.recipe import (
    Progress,
    Workspace,
    read_statistics,
    write_details,
    write_scores,
)
from simtune_trainables.analysis.catalogue import ANALYSIS_METRICS, SUBSETS, SUBSETS_TABLE
from simtune_trainables.analysis.common import hallucinated


def build_subsets(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    inputs, statistics = workspace.inputs, {}
    flags = hallucinated(inputs)
    whole = {
        k: v
        for n in ("scores", "round_trip")
        if n in inputs
        for k, v in read_statistics(inputs[n]).items()
    }
    # Where no sentence could be judged, 0 hallucinated ones would be a claim.
    for subset, flag in SUBSETS.items() if set(flags) != {None} else ():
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
