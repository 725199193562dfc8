"""The metrics of any system's output, by the names that sweeps and results use."""

from simtune.recipe import Metric
from simtune_trainables.metrics.quality import bleu, chrf

# A model that says less, or loops, lowers both latency and HR without being any better.
_DEGENERATE = ("length_ratio", "empty", "repetition", "capped")
_BESIDE_LATENCY = (*_DEGENERATE, "early_end")
_BESIDE_HR = (*_DEGENERATE, "hr_reference", "unknown_words")

ALIGNMENT_METRICS = {
    "hr": Metric("HR", "min", beside=_BESIDE_HR),
    "hr_prefix": Metric("Prefix HR", "min", beside=_BESIDE_HR),
    "phs": Metric("PHS (automatic)", "min", digits=1, beside=_BESIDE_HR),
    "hr_reference": Metric("HR of the references", None, footnote=True),
    "unknown_words": Metric("Output words new to the aligner %", None, footnote=True),
}

METRICS = {
    "bleu": Metric("BLEU", "max", bleu, beside=("capped",)),
    "chrf": Metric("chrF", "max", chrf, beside=("capped",)),
    "al": Metric("AL", "min", beside=_BESIDE_LATENCY, latency=True),
    "laal": Metric("LAAL", "min", beside=_BESIDE_LATENCY, latency=True),
    "ap": Metric("AP", "min", digits=3, beside=_BESIDE_LATENCY, latency=True),
    "dal": Metric("DAL", "min", beside=_BESIDE_LATENCY, latency=True),
    "cw": Metric("CW", "min", beside=_BESIDE_LATENCY, latency=True),
    "al_pieces": Metric("AL (pieces)", "min", beside=_BESIDE_LATENCY, latency=True),
    "ap_pieces": Metric("AP (pieces)", "min", digits=3, beside=_BESIDE_LATENCY, latency=True),
    "dal_pieces": Metric("DAL (pieces)", "min", beside=_BESIDE_LATENCY, latency=True),
    "cw_pieces": Metric("CW (pieces)", "min", beside=_BESIDE_LATENCY, latency=True),
    **ALIGNMENT_METRICS,
    "csd": Metric("CSD×1000", "min", scale=1000),
    "s_faith": Metric("S_faith", "max"),
    "comet": Metric("COMET", "max"),
    "length_ratio": Metric("Length", None),
    "empty": Metric("Empty %", "min", digits=1),
    "repetition": Metric("Repeat %", "min", digits=1),
    "early_end": Metric("Outputs that end before their source %", None, digits=1, footnote=True),
    "capped": Metric("Outputs cut at the length cap %", None, digits=1, footnote=True),
}
