"""The metrics of any system's output, by the names that sweeps and results use."""

from functools import partial
from typing import Any

from simtune.recipe import Metric
from simtune_trainables.metrics.quality import bleu, chrf

# A model that says less, or loops, lowers both latency and HR without being any better.
_DEGENERATE = ("length_ratio", "empty", "repetition", "capped")
_BESIDE_HR = (*_DEGENERATE, "hr_reference", "unknown_words")
_BOUGHT: dict[str, Any] = {"guard": "bleu", "pitfall": "a model can lower it by saying less"}
_PERCENT, _POSITIVE = (0, 100), (0, None)
_aligned = partial(Metric, judges=("aligner",), bounds=_PERCENT)
_unaligned = partial(_aligned, beside=_BESIDE_HR, **_BOUGHT)
# The stage that scores BLEU scores these too, and BLEU's options change none of them.
_counted = partial(Metric, ignores=("lowercase", "tokenize", "language"))
_share = partial(_counted, digits=1, bounds=_PERCENT)
_latency = partial(
    _counted, beside=(*_DEGENERATE, "early_end"), latency=True, signature="latency_unit", **_BOUGHT
)

_in_pieces = "the latency, as the {} in subword pieces".format

ALIGNMENT_METRICS = {
    "hr": _unaligned(
        "HR",
        "min",
        role="hallucination",
        margin=1,
        spelt="hallucination rate",
        meaning="the percent of output words that an aligner links to no source word",
    ),
    "hr_prefix": _unaligned(
        "Prefix HR",
        "min",
        meaning="the percent of output words that link to no source word that had been read",
    ),
    "phs": _unaligned(
        "PHS (automatic)",
        "min",
        digits=1,
        role="hallucinated",
        meaning="the percent of hallucinated sentences, which are those with an HR above 20",
    ),
    "hr_reference": _aligned(
        "HR of the references",
        None,
        role="aligner_error",
        footnote=True,
        meaning="the HR of correct translations, which shows how much the aligner errs",
    ),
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
        "Similarity",
        "max",
        beside=_DEGENERATE,
        role="quality_estimate",
        margin=1,
        meaning="how close a sentence encoder finds source and output in meaning, up to 100",
        bounds=(-100, 100),
    ),
    "hallucination_risk": _embedded(
        "Hallucination risk",
        "min",
        beside=("similarity", *_DEGENERATE),
        meaning="a score from 0 to 100 that rises as an output leaves its source or repeats itself",
        bounds=_PERCENT,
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
        meaning="translation quality from 0 to 100, by the phrases shared with a reference",
        bounds=_PERCENT,
    ),
    "chrf": _counted(
        "chrF",
        "max",
        chrf,
        beside=("capped",),
        signature="chrf_signature",
        spelt="character F-score",
        meaning="translation quality from 0 to 100, by the runs of letters shared with a reference",
        bounds=_PERCENT,
    ),
    "al": _latency(
        "AL",
        "min",
        role="lag",
        spelt="average lagging",
        meaning="the latency, as the number of words by which the output trails its source",
    ),
    "laal": _latency(
        "LAAL",
        "min",
        spelt="length-adaptive average lagging",
        meaning="the latency, like AL, but a long output does not lower it",
    ),
    "yaal": _latency(
        "YAAL",
        "min",
        spelt="yet another average lagging",
        meaning="the latency, like LAAL, but only of the words written before the source ends",
    ),
    "ap": _latency(
        "AP",
        "min",
        digits=3,
        tolerance=0.02,
        spelt="average proportion",
        meaning="the latency, as the share of the source that is read before a word is written",
    ),
    "dal": _latency(
        "DAL",
        "min",
        spelt="differentiable average lagging",
        meaning="the latency, like AL, but every word counts and lost time is never made up",
    ),
    "atd": _latency(
        "ATD",
        "min",
        spelt="average token delay",
        meaning="the latency, as the steps from a source word to its output word",
    ),
    "cw": _latency(
        "CW",
        "min",
        spelt="consecutive wait",
        meaning="the latency, as how many source words are read between two writes",
    ),
    "al_pieces": _latency("AL (pieces)", "min", meaning=_in_pieces("average lagging")),
    "ap_pieces": _latency(
        "AP (pieces)", "min", digits=3, tolerance=0.02, meaning=_in_pieces("average proportion")
    ),
    "dal_pieces": _latency(
        "DAL (pieces)", "min", meaning=_in_pieces("differentiable average lagging")
    ),
    "cw_pieces": _latency("CW (pieces)", "min", meaning=_in_pieces("consecutive wait")),
    **ALIGNMENT_METRICS,
    "anticipation": _aligned(
        "Anticipation %",
        "min",
        guard="bleu",
        signature="reference_aligner",
        meaning="the percent of reference words that link to source which had not been read",
    ),
    **ENCODER_METRICS,
    "csd": _counted(
        "CSD×1000",
        "min",
        scale=1000,
        component=4,
        spelt="contribution standard deviation",
        meaning="how unevenly the model attends to the parts of its source",
        bounds=_POSITIVE,
        **_BOUGHT,
    ),
    "s_faith": _counted(
        "S_faith",
        "max",
        component=5,
        guard="bleu",
        spelt="faithfulness",
        meaning="the mean log-probability that the model gives to the reference",
        bounds=(None, 0),
    ),
    "comet": Metric(
        "COMET",
        "max",
        judges=("metric",),
        meaning="translation quality, as a trained model rates it",
    ),
    "length_ratio": _counted(
        "Length", None, meaning="the output's words over the reference's, which should be near 1"
    ),
    "empty": _share(
        "Empty %",
        "min",
        role="check",
        guard="bleu",
        meaning="the percent of outputs without a word",
    ),
    "repetition": _share(
        "Repeat %",
        "min",
        meaning="the percent of outputs that repeat a phrase of three words",
        **_BOUGHT,
    ),
    "early_end": _share("Outputs that end before their source %", None, footnote=True),
    "capped": _share("Outputs cut at the length cap %", None, footnote=True),
}
