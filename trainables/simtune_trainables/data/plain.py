"""The one place where sentences become plain text, and where their tokens are mapped to it."""

import bisect
import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from simtune_trainables.data.forms import Form
from simtune_trainables.data.units import Unit, split_units, unit_of, unsegmented


@dataclass(frozen=True)
class Plain:
    text: str
    pieces: tuple[str, ...]
    """For each token of the line as it was given, what it adds to the text, without spaces."""
    tokens: tuple[str, ...] | None = None
    """The same once pieces are joined."""

    @staticmethod
    def of(line: str, form: Form) -> "Plain":
        return Plain(form.plain(line), form.surfaces(line), form.tokens(line))

    def pieces_of(self, unit: Unit) -> list[range]:
        """For each unit of the text, the tokens that it is made of."""
        return _covering(split_units(self.text, unit), self.pieces)

    def units_of(self, unit: Unit) -> list[range]:
        """For each token, the units that it lies in. A bare mark goes with what follows it."""
        return _covering(self.pieces, split_units(self.text, unit))

    def marked(self, marker: str) -> str:
        """The same pieces, with `marker` on each that its word goes on after."""
        pieces, word_ends = list(filter(None, self.pieces)), set(_ends(self.text.split()))
        return " ".join(
            piece if end in word_ends else piece + marker
            for piece, end in zip(pieces, _ends(pieces), strict=True)
        )


def _ends(parts: Iterable[str]) -> list[int]:
    # An accent can be a piece of its own, and yet be one character with its letter in the text.
    return list(itertools.accumulate(len(unicodedata.normalize("NFD", part)) for part in parts))


def _covering(parts: Sequence[str], others: Sequence[str]) -> list[range]:
    """For each of `parts`, those of `others` that it overlaps. Both spell the same text."""
    ends = _ends(others)
    total = ends[-1] if ends else 0

    def at(character: int) -> int:
        return bisect.bisect_right(ends, min(character, total - 1))

    return [
        range(at(start), at(max(start, end - 1)) + 1) if total else range(0)
        for start, end in itertools.pairwise([0, *_ends(parts)])
    ]


def to_plain(
    lines: Sequence[str],
    *,
    language: str | None = None,
    marker: str | None = None,
    keep_tokens: bool = False,
    keep_tags: bool = True,
    contexts: Sequence[str] = (),
) -> list[Plain]:
    """All the lines of one file, since only together they show its form.

    For a system's outputs, `contexts` holds each one's plain source and references.
    """
    form = Form.of(lines, language, marker, keep_tokens, keep_tags)
    if not contexts:
        return [Plain.of(line, form) for line in lines]
    pairs = zip(lines, contexts, strict=True)
    return [Plain.of(line, form.beside(line, context, keep_tokens)) for line, context in pairs]


def alike(texts: Sequence[list[Plain]]) -> tuple[Unit, list[list[Plain]]]:
    """Texts of one language, in one unit: if any is not segmented into words, none is."""
    units = [unit_of(line.text for line in text) for text in texts]
    common: Unit = next((unit for unit in units if unit != "word"), "word")
    return common, [
        text if unit == common else [replace(p, text=unsegmented(p.text, common)) for p in text]
        for text, unit in zip(texts, units, strict=True)
    ]
