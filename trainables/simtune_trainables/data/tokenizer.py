"""What everything above the networks needs of a vocabulary, ours or a downloaded model's."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from simtune_trainables.data.units import Unit, join_units, split_units

PAD, UNK, BOS, EOS = range(4)
"""Every tokenizer keeps these ids free. `BOS` starts a decoder's input, whatever the network."""
UNKNOWN_TEXT = "⁇"


@dataclass(frozen=True)
class Output:
    """A model's pieces as text. For each unit, two indices into those pieces, EOS included."""

    text: str
    last_piece: list[int]
    known_at: list[int]
    """The piece that shows the unit to be complete: for a word, the one after its last."""


@dataclass(frozen=True)
class Frame:
    """The pieces that a network expects around each side's text."""

    source_head: tuple[int, ...] = ()
    """Such as a task prefix. It is always visible, and costs no latency."""
    source_tail: tuple[int, ...] = (EOS,)
    """The end mark, and any language token after it."""
    target_head: tuple[int, ...] = ()
    """Such as a language token. It is given rather than predicted."""
    end: int = EOS


class Tokenizer(ABC):
    """Side 0 is the source and side 1 the target."""

    units: tuple[Unit, Unit]
    joint = False
    """Whether both sides are known to have the same pieces."""
    frame = Frame()
    marker: str | None = None
    """The mark between the pieces of a text that must come already split."""
    unknown = UNK
    """The id of the source's unknown piece."""
    unwritable: int | None = None
    """That of the target's, if the pieces were learnt from other text than the user's."""

    @abstractmethod
    def size(self, side: int) -> int:
        """One more than the largest id."""

    @abstractmethod
    def body(self, line: str, side: int) -> list[int]:
        """The pieces of the text itself."""

    @abstractmethod
    def text(self, body: Sequence[int], side: int) -> str: ...

    @abstractmethod
    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        """Each piece as a person would read it, with any space before or after it."""

    @abstractmethod
    def units_read(self, line: str) -> list[int]:
        """For each source piece and then EOS, how many units must have arrived to read it."""

    @abstractmethod
    def output(self, body: Sequence[int]) -> Output: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Into a model's folder."""

    def framed(self, body: Sequence[int], side: int) -> list[int]:
        frame = self.frame
        if side:
            return [*frame.target_head, *body, frame.end]
        return [*frame.source_head, *body, *frame.source_tail]

    def encode(self, line: str, side: int) -> list[int]:
        return self.framed(self.body(line, side), side)

    def line(self, body: Sequence[int], side: int) -> str:
        """The text in the form that `body` reads: with any marks between its pieces."""
        if self.marker is None:
            return self.text(body, side)
        spelt = (p[:-1] if p.endswith(" ") else p + self.marker for p in self.spell(body, side))
        return " ".join(spelt)

    def prefix(self, line: str, units: int) -> tuple[list[int], list[int]]:
        """The pieces of a source's first units, which no later one affects, and each one's unit."""
        if self.marker is None:
            # A piece can hold several characters, so a prefix has pieces of its own.
            line = join_units(split_units(line, self.units[0])[:units], self.units[0])
        read = self.units_read(line)[:-1]
        count = bisect.bisect_right(read, units)
        return self.body(line, 0)[:count], read[:count]

    def for_validation(self) -> Self:
        """As it was when the curves of trainings were defined, since those belong to their keys."""
        return self
