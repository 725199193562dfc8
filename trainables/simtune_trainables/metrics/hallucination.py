"""Signs of hallucination in one sentence."""

import collections
import functools
from collections.abc import Sequence

import numpy as np
import regex

Links = set[tuple[int, int]]
"""Pairs of a source word and an output word, each counted from 0."""

HALLUCINATED_ABOVE = 20.0
"""KD-SiMT calls a sentence hallucinated when its HR exceeds this."""

_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}]+|⁇")


@functools.lru_cache(2**16)
def tokens_of(word: str) -> Sequence[str]:
    """A word's runs of letters and digits, lower-cased. Punctuation has none."""
    return _TOKEN.findall(word.lower())


def hallucination_rate(
    words: Sequence[str], links: Links, seen: Sequence[float] | None = None
) -> float | None:
    """The percent of words without a link (Chen et al. 2021), or None if all are punctuation.

    With `seen`, the source words read before each word, a link to unread source does not count.
    """
    counted = sum(bool(tokens_of(word)) for word in words)
    in_time = {(s, t) for s, t in links if seen is None or s < seen[t]}
    return 100 * len(unaligned(words, in_time)) / counted if counted else None


def unaligned(words: Sequence[str], links: Links) -> list[int]:
    """The words without a link, apart from punctuation."""
    linked = {t for _, t in links}
    return [t for t, word in enumerate(words) if t not in linked and tokens_of(word)]


def contribution_deviation(peak_attention: Sequence[float]) -> float | None:
    """CSD (KD-SiMT, equations 6 and 7), or None if no source piece got any attention."""
    total = sum(peak_attention)
    return float(np.std(peak_attention)) / total if total else None


def repeats_itself(words: Sequence[str], source_words: Sequence[str]) -> bool:
    """Whether some trigram recurs, and more often than any does in the source."""
    return _most_repeats(words) > max(1, _most_repeats(source_words))


def _most_repeats(words: Sequence[str]) -> int:
    tokens = [token for word in words for token in tokens_of(word)]
    trigrams = collections.Counter(zip(tokens, tokens[1:], tokens[2:], strict=False))
    return max(trigrams.values(), default=0)
