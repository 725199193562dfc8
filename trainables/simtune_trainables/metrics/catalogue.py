"""The metrics of any system's output, by the names that sweeps and results use."""

from functools import partial

from simtune.recipe import Metric
from simtune_trainables.metrics.quality import bleu, chrf

# A model that says less, or loops, lowers both latency and HR without being any better.
_DEGENERATE = ("length_ratio", "empty", "repetition", "capped")
_BESIDE_HR = (*_DEGENERATE, "hr_reference", "unknown_words")
_aligned = partial(Metric, judges=("aligner",))
# The stage that scores BLEU scores these too, and BLEU's options change none of them.
_counted = partial(Metric, ignores=("lowercase", "tokenize", "language"))
_latency = partial(
    _counted, beside=(*_DEGENERATE, "early_end"), latency=True, signature="latency_unit"
)

ALIGNMENT_METRICS = {
    "hr": _aligned("HR", "min", beside=_BESIDE_HR, role="hallucination"),
    "hr_prefix": _aligned("Prefix HR", "min", beside=_BESIDE_HR),
    "phs": _aligned("PHS (automatic)", "min", digits=1, beside=_BESIDE_HR, role="hallucinated"),
    "hr_reference": _aligned("HR of the references", None, footnote=True),
    "unknown_words": _aligned("Output words new to the aligner %", None, footnote=True),
}

_embedded = partial(
    Metric,
    pitfall="a model that copies its source gets the best value",
    judges=("encoder",),
    signature="encoder",
)
ENCODER_METRICS = {
    "similarity": _embedded("Similarity", "max", beside=_DEGENERATE),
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
    ),
    "chrf": _counted("chrF", "max", chrf, beside=("capped",), signature="chrf_signature"),
    "al": _latency("AL", "min", role="lag"),
    "laal": _latency("LAAL", "min"),
    "ap": _latency("AP", "min", digits=3, tolerance=0.02),
    "dal": _latency("DAL", "min"),
    "cw": _latency("CW", "min"),
    "al_pieces": _latency("AL (pieces)", "min"),
    "ap_pieces": _latency("AP (pieces)", "min", digits=3, tolerance=0.02),
    "dal_pieces": _latency("DAL (pieces)", "min"),
    "cw_pieces": _latency("CW (pieces)", "min"),
    **ALIGNMENT_METRICS,
    **ENCODER_METRICS,
    "csd": _counted("CSD×1000", "min", scale=1000, component=4),
    "s_faith": _counted("S_faith", "max", component=5),
    "comet": Metric("COMET", "max", judges=("metric",)),
    "length_ratio": _counted("Length", None),
    "empty": _counted("Empty %", "min", digits=1, role="check"),
    "repetition": _counted("Repeat %", "min", digits=1),
    "early_end": _counted("Outputs that end before their source %", None, digits=1, footnote=True),
    "capped": _counted("Outputs cut at the length cap %", None, digits=1, footnote=True),
}
