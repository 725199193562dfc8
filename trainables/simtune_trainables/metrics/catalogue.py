"""The metrics of any system's output, by the names that sweeps and results use."""

from functools import partial
from typing import Any

from simtune.recipe import Metric
from simtune_trainables.metrics.quality import bleu, chrf

# A model that says less, or loops, lowers both latency and HR without being any better.
_DEGENERATE = ("length_ratio", "empty", "repetition", "capped")
_BESIDE_HR = (*_DEGENERATE, "hr_reference", "unknown_words")
_BOUGHT: dict[str, Any] = {"guard": "bleu", "pitfall": "a model can lower it by saying less"}
_aligned = partial(Metric, judges=("aligner",))
_unaligned = partial(_aligned, beside=_BESIDE_HR, **_BOUGHT)
# The stage that scores BLEU scores these too, and BLEU's options change none of them.
_counted = partial(Metric, ignores=("lowercase", "tokenize", "language"))
_latency = partial(
    _counted, beside=(*_DEGENERATE, "early_end"), latency=True, signature="latency_unit", **_BOUGHT
)

ALIGNMENT_METRICS = {
    "hr": _unaligned("HR", "min", role="hallucination", margin=1),
    "hr_prefix": _unaligned("Prefix HR", "min"),
    "phs": _unaligned("PHS (automatic)", "min", digits=1, role="hallucinated"),
    "hr_reference": _aligned("HR of the references", None, footnote=True),
    "unknown_words": _aligned("Output words new to the aligner %", None, footnote=True),
}

_embedded = partial(
    Metric,
    pitfall="a model that copies its source gets the best value",
    guard="bleu",
    judges=("encoder",),
    signature="encoder",
)
ENCODER_METRICS = {
    "similarity": _embedded(
        "Similarity", "max", beside=_DEGENERATE, role="quality_estimate", margin=1
    ),
    "hallucination_risk": _embedded(
        "Hallucination risk", "min", beside=("similarity", *_DEGENERATE)
    ),
}

METRICS = {
    "bleu": Metric(
        "BLEU",
        "max",
        bleu,
        beside=("capped",),
        role="quality",
        signature="bleu_signature",
        component=1,
        margin=1,
    ),
    "chrf": _counted("chrF", "max", chrf, beside=("capped",), signature="chrf_signature"),
    "al": _latency("AL", "min", role="lag"),
    "laal": _latency("LAAL", "min"),
    "yaal": _latency("YAAL", "min"),
    "ap": _latency("AP", "min", digits=3, tolerance=0.02),
    "dal": _latency("DAL", "min"),
    "atd": _latency("ATD", "min"),
    "cw": _latency("CW", "min"),
    "al_pieces": _latency("AL (pieces)", "min"),
    "ap_pieces": _latency("AP (pieces)", "min", digits=3, tolerance=0.02),
    "dal_pieces": _latency("DAL (pieces)", "min"),
    "cw_pieces": _latency("CW (pieces)", "min"),
    **ALIGNMENT_METRICS,
    **ENCODER_METRICS,
    "csd": _counted("CSD×1000", "min", scale=1000, component=4, **_BOUGHT),
    "s_faith": _counted("S_faith", "max", component=5, guard="bleu"),
    "comet": Metric("COMET", "max", judges=("metric",)),
    "length_ratio": _counted("Length", None),
    "empty": _counted("Empty %", "min", digits=1, role="check", guard="bleu"),
    "repetition": _counted("Repeat %", "min", digits=1, **_BOUGHT),
    "early_end": _counted("Outputs that end before their source %", None, digits=1, footnote=True),
    "capped": _counted("Outputs cut at the length cap %", None, digits=1, footnote=True),
}
