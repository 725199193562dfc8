"""Attribution entropy: the loss's own quantity, on the references."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from simtune.recipe import Metric, Progress, Workspace
from simtune_trainables.analysis.base import SEARCH, Analysis
from simtune_trainables.data.text import spread
from simtune_trainables.decoding.stage import open_inputs
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.policies.settings import Latency

_PITFALL = "a model can lower it by resting on the very piece that misleads it"
_METRIC = Metric(
    "Attr. entropy",
    "min",
    digits=3,
    pitfall=_PITFALL,
    guard="bleu",
    ignores=SEARCH,
    spelt="attribution entropy",
    meaning="how widely the causes of an output word are spread over the source",
    bounds=(0, None),
)


class Entropy(Analysis):
    analysis: str = "entropy"
    sentences: int = Field(default=500, ge=1)
    baseline: Baseline = "auto"
    latency: Latency
    version, options = 2, ("sentences", "baseline")
    metrics = {"attribution_entropy": _METRIC}

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        from simtune_trainables.metrics.entropy import entropy_statistics

        model, text = open_inputs(workspace)
        statistics = np.zeros((text.length, 2))
        if text.in_pieces_of(model.tokenizer):
            pairs = list(zip(text.lines(0), text.lines(1), strict=True))
            chosen = spread(range(text.length), text.length, self.sentences)
            own = [pairs[index] for index in chosen]
            statistics[chosen] = entropy_statistics(model, own, self.latency, self.baseline)
        yield self.scored(workspace, {"attribution_entropy": statistics})
