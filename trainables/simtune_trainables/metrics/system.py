"""A system's output beside its sources and references, in the units that metrics count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from simtune_trainables.data.units import Unit, split_units
from simtune_trainables.decoding.translation import Translation

Timing = tuple[list[float], int, int]
"""A sentence's delays, and the lengths of its source and of its ideal output."""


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

    def timings(self) -> list[Timing]:
        """As SimulEval counts an output without spaces: each character, also of a Latin word."""
        if self.target_unit == "word":
            return self.unit_timings()
        timings = []
        for index, (t, words) in enumerate(zip(self.translations, self.words, strict=True)):
            delays = t.character_delays or [
                delay for word, delay in zip(words, t.delays or [], strict=True) for _ in word
            ]
            length = len(self.references[0][index]) if self.references else len(delays)
            timings.append((delays, len(self.source_words[index]), length))
        return timings

    def unit_timings(self) -> list[Timing]:
        targets = self.reference_words if self.references else self.words
        rows = zip(self.translations, self.source_words, targets, strict=True)
        return [(t.delays or [], len(source), len(target)) for t, source, target in rows]

    @property
    def latency_unit(self) -> str:
        source, target = self.source_unit, "word" if self.target_unit == "word" else "character"
        unit = source if source == target else f"source {source}, target {target}"
        return unit if self.references else f"{unit}, paced by the output"

    def has(self, field: str) -> bool:
        return any(getattr(t, field) is not None for t in self.translations)
