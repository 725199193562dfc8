"""The metrics of each analysis. A sweep asks for an analysis by name, or for any one metric."""

import math
from collections.abc import Sequence

from simtune.recipe import Metric
from simtune_trainables.metrics.quality import bleu

FEATURES = {
    "source_entropy": "Source entropy",
    "prefix_entropy": "Prefix entropy",
    "source_variation": "Source variation",
    "prefix_variation": "Prefix variation",
}
SUBSETS = {"clean": False, "hallucinated": True}


def _count(summed: Sequence[float]) -> float:
    return summed[0]


def _deviation(summed: Sequence[float]) -> float | None:
    total, squares, count = summed
    return math.sqrt(max(0, squares / count - (total / count) ** 2)) if count else None


_MEANS, _SPREADS = "Attribution features: means", "Attribution features: standard deviations"
_DETECTOR = "Detector, on the model before fine-tuning"
_UNKNOWN, SUBSETS_TABLE = (
    "Sources with and without an unknown piece",
    "Hallucinated and clean sources",
)
_PERTURBATION = "BLEU against the unperturbed output"
_IGNORED_SOURCE = "a model that ignores its source scores 100"

ENTROPY = {
    "attribution_entropy": Metric(
        "Attr. entropy",
        "min",
        digits=3,
        pitfall="a model can lower it by resting on the very piece that misleads it",
    )
}
ROUND_TRIP = {"bleu_round_trip": Metric("Round-trip BLEU", "max", bleu)}
PROBE = {"bleu_ae": Metric("BLEU_AE", "max", bleu)}
FLUENCY = {"s_fluency": Metric("S_fluency", "max", beside=("length_ratio",))}
ROUND_TRIP_SUBSETS = {
    f"bleu_round_trip_{name}": Metric(f"Round trip, {name}", "max", bleu, table=SUBSETS_TABLE)
    for name in SUBSETS
}
ANALYSES: dict[str, dict[str, Metric]] = {
    "features": {
        **{
            f"{feature}_{subset}": Metric(f"{label}, {subset}", None, table=_MEANS)
            for feature, label in FEATURES.items()
            for subset in SUBSETS
        },
        "completeness_gap": Metric("Gap (nats)", None, digits=3, table=_MEANS),
        "completeness_gap_percent": Metric("Median gap %", None, table=_MEANS),
        **{
            f"{feature}_{subset}_sd": Metric(
                f"SD {label.lower()}, {subset}", None, _deviation, table=_SPREADS
            )
            for feature, label in FEATURES.items()
            for subset in SUBSETS
        },
    },
    "detector": {
        **{
            f"{name}_{score}": Metric(f"{prefix}{label}", None, digits=3, table=_DETECTOR)
            for name, prefix in (("detector", ""), ("length_detector", "Length alone: "))
            for score, label in (
                ("f1", "F1"),
                ("auroc", "AUROC"),
                ("sentence_auroc", "sentence AUROC"),
            )
        },
        "always_f1": Metric("Marking everything: F1", None, digits=3, table=_DETECTOR),
    },
    "unknown": {
        "unknown_sources": Metric("Sources with one", None, _count, digits=0, table=_UNKNOWN),
        "bleu_unknown": Metric("BLEU with", "max", bleu, table=_UNKNOWN),
        "bleu_known": Metric("BLEU without", "max", bleu, table=_UNKNOWN),
    },
    "perturbation": {
        "robustness": Metric(
            "Robustness", "max", bleu, table=_PERTURBATION, pitfall=_IGNORED_SOURCE
        ),
        "robustness_frequent": Metric(
            "Robustness to a frequent word",
            "max",
            bleu,
            table=_PERTURBATION,
            pitfall=_IGNORED_SOURCE,
        ),
    },
    "subsets": {
        **{
            f"{n}_sources": Metric(n.title(), None, _count, digits=0, table=SUBSETS_TABLE)
            for n in SUBSETS
        },
        **{f"bleu_{n}": Metric(f"BLEU, {n}", "max", bleu, table=SUBSETS_TABLE) for n in SUBSETS},
    },
}
ANALYSIS_METRICS = {
    **ENTROPY,
    **ROUND_TRIP,
    **ROUND_TRIP_SUBSETS,
    **PROBE,
    **FLUENCY,
    **{name: metric for group in ANALYSES.values() for name, metric in group.items()},
}
