"""From a system's output to each sentence's statistics, for all metrics that it allows.

Apart from BLEU's and chrF's, a sentence's statistics are a numerator and a denominator, and a
sentence for which a metric is undefined adds 0 to both.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from simtune._shared import of_sentences
from simtune.recipe import Metric
from simtune_trainables.metrics import latency
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.metrics.gaming import gaming_notes
from simtune_trainables.metrics.hallucination import contribution_deviation, repeats_itself
from simtune_trainables.metrics.quality import bleu_statistics, chrf_statistics
from simtune_trainables.metrics.system import SystemOutput, Timing
from simtune_trainables.stages import Statistics


def mean_of(values: Iterable[float | None]) -> NDArray[np.float64]:
    return np.array([(0, 0) if value is None else (value, 1) for value in values], dtype=np.float64)


def percent_of(flags: Iterable[bool | None]) -> NDArray[np.float64]:
    return mean_of(None if flag is None else 100.0 * flag for flag in flags)


def result_statistics(
    system: SystemOutput, lowercase: bool, tokenize: str
) -> tuple[Statistics, dict[str, str]]:
    """The metrics that need no aligner, and notes on how they were measured."""
    found, notes = output_statistics(system, lowercase, tokenize)
    if system.has("delays"):
        timings = system.timings()
        found["yaal"] = mean_of(latency.yet_another_lagging(*timing) for timing in timings)
        found["atd"] = mean_of(latency.average_token_delay(d) if d else None for d, *_ in timings)
        notes |= gaming_notes(timings)
    return found, notes


def output_statistics(
    system: SystemOutput, lowercase: bool, tokenize: str
) -> tuple[Statistics, dict[str, str]]:
    """Those of them that are a training's curves too. One more here would change every training."""
    found: Statistics = {}
    notes = {}
    translations = system.translations
    if system.references:
        texts = [t.text for t in translations], system.references
        bleu, notes["bleu_signature"] = bleu_statistics(*texts, lowercase, tokenize)
        chrf, notes["chrf_signature"] = chrf_statistics(*texts)
        lengths = zip(map(len, system.words), map(len, system.reference_words), strict=True)
        for name, rows in {"bleu": bleu, "chrf": chrf, "length_ratio": list(lengths)}.items():
            found[name] = np.array(rows, dtype=np.float64)
    found["empty"] = percent_of(not words for words in system.words)
    found["repetition"] = percent_of(map(repeats_itself, system.words, system.source_words))
    if system.has("delays"):
        found |= latency_statistics(system.timings())
        found["early_end"] = percent_of(
            t.delays[-1] < len(source) and not t.capped if t.delays else None
            for t, source in zip(translations, system.source_words, strict=True)
        )
        notes["latency_unit"] = system.latency_unit
    if system.has("capped"):
        found["capped"] = percent_of(t.capped for t in translations)
    if system.has("piece_delays"):
        found |= _piece_latency(system)
    if system.has("peak_attention"):
        found["csd"] = mean_of(contribution_deviation(t.peak_attention or []) for t in translations)
    if system.has("reference_log_prob"):
        found["s_faith"] = mean_of(t.reference_log_prob for t in translations)
    return found, notes


_LATENCIES: dict[str, Callable[[Sequence[float], int, int], float]] = {
    "al": latency.average_lagging,
    "laal": latency.length_adaptive_lagging,
    "ap": latency.average_proportion,
    "dal": lambda delays, source, _: latency.differentiable_lagging(delays, source),
    "cw": lambda delays, *_: latency.consecutive_wait(delays),
}


def latency_statistics(timings: Sequence[Timing]) -> Statistics:
    return {
        name: mean_of(measure(*timing) if all(timing) else None for timing in timings)
        for name, measure in _LATENCIES.items()
    }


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


def sentence_scores(
    statistics: Statistics, metrics: Mapping[str, Metric] = METRICS
) -> list[dict[str, float | None]]:
    """Each sentence's own value of each metric, or None where it is undefined."""
    columns = {
        name: of_sentences(metric.score, statistics[name].tolist())
        for name, metric in metrics.items()
        if name in statistics
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
