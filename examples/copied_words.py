"""A sentence metric. See docs/extending.md."""

from collections.abc import Sequence

from simtune_trainables.extend import SentenceMetric


class CopiedWords(SentenceMetric):
    """The percent of an output's words that stand in its source too."""

    def score(
        self, sources: Sequence[str], outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> list[float | None]:
        return [
            100 * sum(word in source.split() for word in words) / len(words) if words else None
            for source, words in zip(sources, map(str.split, outputs), strict=True)
        ]
