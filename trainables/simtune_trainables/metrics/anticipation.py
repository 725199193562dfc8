"""Anticipation: the reference's words that a system would have had to guess."""

from collections.abc import Sequence

import numpy as np

from simtune_trainables.metrics.alignment import AnyAligner, described, trusted_reference_links
from simtune_trainables.metrics.hallucination import Links, tokens_of
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.stages import Statistics


def anticipated(words: Sequence[str], links: Links, seen: Sequence[float]) -> list[int]:
    """The words of a reference with a link to source that was unread at their place in the output.

    Past the end of a shorter output, one more source word is read for each word, as in wait-k.
    """
    read = [*seen, *(seen[-1] + step for step in range(1, len(words) - len(seen) + 1))]
    return sorted({t for s, t in links if s + 1 > read[t] and tokens_of(words[t])})


def anticipation_statistics(
    system: SystemOutput, aligner: AnyAligner, name: str | None = None
) -> tuple[Statistics, dict[str, str]]:
    """And notes. `name` is that of an embedding aligner's model."""
    if not (system.references and system.has("seen")):
        return {}, {}
    notes, rows = {"reference_aligner": described(aligner, name)}, np.zeros((len(system.words), 2))
    links, doubt = trusted_reference_links(system, aligner)
    if doubt:
        return {"anticipation": rows}, notes | {"warning": f"Anticipation is undefined, {doubt}"}
    for row, words, own, t in zip(
        rows, system.reference_words, links, system.translations, strict=True
    ):
        if t.seen:
            counted = sum(bool(tokens_of(word)) for word in words)
            row[:] = 100 * len(anticipated(words, own, t.seen)), counted
    return {"anticipation": rows}, notes
