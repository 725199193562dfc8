"""Quality on hallucinated and on clean sources: the attribution paper's Table 4."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from simtune.recipe import Metric, Progress, Stage, Workspace, read_statistics, write_details
from simtune_trainables.analysis.base import SUBSETS, Analysis, count, hallucinated
from simtune_trainables.analysis.round_trip import RoundTrip
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.metrics.quality import bleu
from simtune_trainables.metrics.settings import Measures

_TABLE = "Hallucinated and clean sources"
_metric = partial(Metric, table=_TABLE, judges=("judge",), bounds=(0, 100))
_ROUND_TRIPS = {f"bleu_round_trip_{n}": _metric(f"Round trip, {n}", "max", bleu) for n in SUBSETS}


class Subsets(Analysis):
    analysis: str = "subsets"
    version, inputs = 2, ("text", "scores", "judge", "round_trip")
    gpu = False
    metrics = {
        **{f"{n}_sources": _metric(n.title(), None, count, digits=0) for n in SUBSETS},
        **{f"bleu_{n}": _metric(f"BLEU, {n}", "max", bleu) for n in SUBSETS},
        **_ROUND_TRIPS,
    }

    @classmethod
    def reported(cls, evaluate: Measures) -> Mapping[str, Metric]:
        lacking = () if RoundTrip.given(evaluate) else _ROUND_TRIPS
        return {n: metric for n, metric in super().reported(evaluate).items() if n not in lacking}

    @classmethod
    def of(cls, subject: Subject) -> Stage | None:
        """Without labels, the base's output says which sources count as hallucinated."""
        judge, back = subject.base.judge, RoundTrip.of(subject)
        return cls().stage(text=subject.text, scores=subject.scores, judge=judge, round_trip=back)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        inputs, statistics = workspace.inputs, {}
        flags, whole = hallucinated(inputs), read_statistics(inputs["scores"])
        whole |= read_statistics(inputs["round_trip"]) if "round_trip" in inputs else {}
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
        yield self.scored(workspace, statistics, {_TABLE: basis})
