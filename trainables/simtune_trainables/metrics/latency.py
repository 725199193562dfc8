"""Latency of one sentence, as SimulEval 1.1.4 defines it where it has it. Nothing is clamped.

`delays` holds, for each of at least one output unit, the source units read before it.
"""

import itertools
from collections.abc import Sequence


def average_lagging(delays: Sequence[float], source_length: int, target_length: int) -> float:
    """AL: the mean lag behind an ideal writer, up to the first unit that saw the whole source."""
    cutoff = next((j for j, d in enumerate(delays, 1) if d >= source_length), len(delays))
    pace = source_length / target_length
    return sum(delay - j * pace for j, delay in enumerate(delays[:cutoff])) / cutoff


def length_adaptive_lagging(
    delays: Sequence[float], source_length: int, target_length: int
) -> float:
    """LAAL: AL that gives no credit for an output longer than the reference."""
    return average_lagging(delays, source_length, max(target_length, len(delays)))


def early_words(delays: Sequence[float], source_length: int) -> int:
    """How many units were written before the source had ended."""
    return sum(delay < source_length for delay in delays)


def yet_another_lagging(
    delays: Sequence[float], source_length: int, target_length: int
) -> float | None:
    """YAAL (Polák et al. 2025): LAAL over the early units alone, and None if there are none."""
    if not (early := early_words(delays, source_length)):
        return None
    return average_lagging(delays[:early], source_length, max(target_length, len(delays)))


def average_token_delay(delays: Sequence[float]) -> float:
    """ATD: the mean time from the end of a source unit to the end of the unit that answers it.

    Reading or writing a unit takes one step, and the two can overlap. Each run of writes answers
    the source in order, from the first unit that earlier runs left unanswered, up to the last read.
    """
    total = clock = read = 0.0
    written = 0
    for delay, run in itertools.groupby(delays):
        answered = min(written, read)
        for place, _ in enumerate(run, 1):
            clock = max(clock, delay) + 1
            total += clock - min(answered + place, delay)
            written += 1
        read = delay
    return total / written


def average_proportion(delays: Sequence[float], source_length: int, target_length: int) -> float:
    return sum(delays) / (source_length * target_length)


def differentiable_lagging(delays: Sequence[float], source_length: int) -> float:
    """DAL: each write takes time too, so a lag once incurred is never made up."""
    pace = source_length / len(delays)
    lags = (delay - j * pace for j, delay in enumerate(delays))
    return sum(itertools.accumulate(lags, max)) / len(delays)


def consecutive_wait(delays: Sequence[float]) -> float:
    """CW, as ITST has it: the mean length of a run of reads. 0 if nothing was read."""
    runs = sum(after > before for before, after in itertools.pairwise([0, *delays]))
    return delays[-1] / runs if runs else 0.0
