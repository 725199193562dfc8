"""From a system's output to each sentence's statistics, for all metrics that it allows.

Apart from BLEU's and chrF's, a sentence's statistics are a numerator and a denominator, and a
sentence for which a metric is undefined adds 0 to both.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from simtune.recipe import InputError
from simtune_trainables.data.units import Unit, split_units
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics import latency
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.hallucination import (
    HALLUCINATED_ABOVE,
    Links,
    contribution_deviation,
    hallucination_rate,
    repeats_itself,
    tokens_of,
)
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.quality import bleu_statistics, chrf_statistics, sentence_bleu

Statistics = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class SystemOutput:
    sources: Sequence[str]
    translations: Sequence[Translation]
    references: Sequence[Sequence[str]]
    """One list of sentences for each reference, if there are any."""
    source_unit: Unit = "word"
    target_unit: Unit = "word"

    @cached_property
    def source_words(self) -> list[list[str]]:
        return [split_units(source, self.source_unit) for source in self.sources]

    @cached_property
    def words(self) -> list[list[str]]:
        return [split_units(t.text, self.target_unit) for t in self.translations]

    @cached_property
    def reference_words(self) -> list[list[str]]:
        """The first reference's."""
        return [split_units(sentence, self.target_unit) for sentence in self.references[0]]

    def has(self, field: str) -> bool:
        return any(getattr(t, field) is not None for t in self.translations)


def mean_of(values: Iterable[float | None]) -> NDArray[np.float64]:
    return np.array([(0, 0) if value is None else (value, 1) for value in values], dtype=np.float64)


def _percent_of(flags: Iterable[bool | None]) -> NDArray[np.float64]:
    return mean_of(None if flag is None else 100.0 * flag for flag in flags)


def output_statistics(
    system: SystemOutput, lowercase: bool, tokenize: str
) -> tuple[Statistics, dict[str, str]]:
    """The metrics that need no aligner, and the signatures of those from sacreBLEU."""
    found: Statistics = {}
    signatures = {}
    translations = system.translations
    if system.references:
        texts = [t.text for t in translations]
        bleu, signatures["bleu"] = bleu_statistics(texts, system.references, lowercase, tokenize)
        chrf, signatures["chrf"] = chrf_statistics(texts, system.references)
        lengths = zip(map(len, system.words), map(len, system.reference_words), strict=True)
        for name, rows in {"bleu": bleu, "chrf": chrf, "length_ratio": list(lengths)}.items():
            found[name] = np.array(rows, dtype=np.float64)
    found["empty"] = _percent_of(not words for words in system.words)
    found["repetition"] = _percent_of(map(repeats_itself, system.words, system.source_words))
    if system.has("delays"):
        found |= _word_latency(system)
    if system.has("piece_delays"):
        found |= _piece_latency(system)
    if system.has("peak_attention"):
        found["csd"] = mean_of(contribution_deviation(t.peak_attention or []) for t in translations)
    if system.has("reference_log_prob"):
        found["s_faith"] = mean_of(t.reference_log_prob for t in translations)
    return found, signatures


_LATENCIES: dict[str, Callable[[Sequence[float], int, int], float]] = {
    "al": latency.average_lagging,
    "laal": latency.length_adaptive_lagging,
    "ap": latency.average_proportion,
    "dal": lambda delays, source, _: latency.differentiable_lagging(delays, source),
    "cw": lambda delays, *_: latency.consecutive_wait(delays),
}


def _word_latency(system: SystemOutput) -> Statistics:
    targets = system.reference_words if system.references else system.words
    cases = [
        (t.delays or [], len(source), len(target))
        for t, source, target in zip(system.translations, system.source_words, targets, strict=True)
    ]
    found = {
        name: mean_of(measure(*case) if all(case) else None for case in cases)
        for name, measure in _LATENCIES.items()
    }
    found["early_end"] = _percent_of(d[-1] < source if d else None for d, source, _ in cases)
    return found


def _piece_latency(system: SystemOutput) -> Statistics:
    """As the ITST and HMT code reports it: pieces, EOS on both sides, the output's own length."""
    cases = [
        (t.piece_delays or [], t.source_pieces or 0, len(t.piece_delays or []))
        if t.text
        else ([], 0, 0)
        for t in system.translations
    ]
    return {
        f"{name}_pieces": mean_of(_LATENCIES[name](*case) if all(case) else None for case in cases)
        for name in ("al", "ap", "dal", "cw")
    }


def link_statistics(system: SystemOutput, links: Sequence[Links]) -> Statistics:
    """The metrics of alignments between the sources and the outputs."""
    rates = list(map(hallucination_rate, system.words, links))
    found = {
        "hr": mean_of(rates),
        "phs": _percent_of(None if r is None else r > HALLUCINATED_ABOVE for r in rates),
    }
    if system.has("seen"):
        seen = [t.seen for t in system.translations]
        found["hr_prefix"] = mean_of(map(hallucination_rate, system.words, links, seen))
    return found


class AnyAligner(Protocol):
    def align_all(
        self, sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
    ) -> list[Links]: ...


def aligner_statistics(
    system: SystemOutput, aligner: AnyAligner, links: Sequence[Links] = ()
) -> Statistics:
    """HR and its kin, with the figures that say how far this aligner can be trusted.

    `links` are the aligner's for the outputs, if the caller has them already.
    """
    found = link_statistics(system, links or aligner.align_all(system.source_words, system.words))
    if isinstance(aligner, Aligner):
        ours = system.source_unit, system.target_unit
        for side, learnt, unit in zip(("source", "target"), aligner.units, ours, strict=False):
            if learnt != unit:
                raise InputError(
                    f"the aligner learnt the {side} in {learnt}s, and this system counts it in "
                    f"{unit}s, so HR would be wrong; segment all text alike, and none for a "
                    "Hugging Face model"
                )
        new = [[not aligner.knows(w) for w in words if tokens_of(w)] for words in system.words]
        found["unknown_words"] = np.array([(100 * sum(u), len(u)) for u in new], dtype=np.float64)
    if system.references:
        links = aligner.align_all(system.source_words, system.reference_words)
        found["hr_reference"] = mean_of(map(hallucination_rate, system.reference_words, links))
    return found


def sentence_scores(statistics: Statistics) -> list[dict[str, float | None]]:
    """Each sentence's own value of each metric, or None where it is undefined."""
    columns = {
        name: [
            (sentence_bleu if name == "bleu" else metric.score)(r)
            for r in statistics[name].tolist()
        ]
        for name, metric in METRICS.items()
        if name in statistics
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
