"""The check for gamed latency (Polák et al. 2025).

One early word makes a sentence's lag look small, even if all the others wait for the end of the
source. So the share of words that were written early is held against the share that YAAL implies.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from simtune_trainables.metrics.latency import early_words, yet_another_lagging
from simtune_trainables.metrics.system import Timing

_MOST_APART = 20
_BEYOND_WAIT_K = 10


class Shares(NamedTuple):
    """The percent of output words that come before the end of their source."""

    written: float
    implied: float
    """By YAAL, in the sentences that have one."""

    @property
    def gap(self) -> float:
        return self.written - self.implied


def early_shares(timings: Sequence[Timing]) -> Shares | None:
    """None if no word is early, as with a full-sentence system."""
    lags = [(yet_another_lagging(*timing), timing[1]) for timing in timings]
    spans = [(max(0, source - lag), source) for lag, source in lags if lag is not None]
    if not spans:
        return None
    early = sum(early_words(delays, source) for delays, source, _ in timings)
    words = sum(len(delays) for delays, *_ in timings)
    remaining, whole = map(sum, zip(*spans, strict=True))
    return Shares(100 * early / words, 100 * remaining / whole)


def gaming_notes(timings: Sequence[Timing]) -> dict[str, str]:
    """A warning, if the two shares are further apart than the lengths of the texts explain."""
    shares = early_shares(timings)
    if shares is None or abs(shares.gap) <= _MOST_APART:
        return {}
    honest = early_shares(_under_wait_k(timings))
    explained = 0 if honest is None else honest.gap if shares.gap > 0 else -honest.gap
    if abs(shares.gap) <= explained + _BEYOND_WAIT_K:
        return {}
    return {
        "warning": f"the latency may be gamed: {shares.written:.0f}% of the words are written "
        f"before their source ends, where YAAL implies {shares.implied:.0f}%; compare by dal or "
        "atd, which count every word"
    }


def _under_wait_k(timings: Sequence[Timing]) -> list[Timing]:
    """The same outputs from a wait-k policy that starts when this system does on average.

    Its shares are apart too, if outputs are much longer or shorter than their sources, or if many
    sources end within k words.
    """
    k = round(statistics.fmean(d[0] for d, source, _ in timings if early_words(d, source)))
    return [
        ([min(k + j, source) for j in range(len(delays))], source, target)
        for delays, source, target in timings
    ]
