"""What a user's delays and links count, and their conversion to the units of plain text.

The numbers can count a file's own pieces, the tokens that those make, the units of its plain text,
or its characters. Each way is a list of `Plain` whose pieces are the things counted.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from simtune.recipe import InputError
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.units import Unit, split_units, unit_of
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics.hallucination import Links

Way = Sequence[Plain]
_FEWEST_TO_REACH = 0.1
"""The share of sentences in which numbers must reach the end, to show what they count."""
_FEWEST_TO_OVERRULE = 3
"""How many such sentences it takes to read numbers otherwise than the usual way."""


@dataclass(frozen=True)
class Text:
    """One file's plain sentences, with the unit that metrics count them in."""

    lines: Way
    unit: Unit

    def in_units(self) -> Way:
        return [replace(p, pieces=tuple(split_units(p.text, self.unit))) for p in self.lines]

    def in_characters(self) -> Way:
        return [replace(p, pieces=tuple(p.text.replace(" ", ""))) for p in self.lines]

    def ways(self) -> list[Way]:
        """The distinct ways to count, of which the first is the usual one for such a file."""
        tokens = [p if p.tokens is None else replace(p, pieces=p.tokens) for p in self.lines]
        ways = [list(self.lines), tokens, self.in_units()]
        if unit_of(" ".join(p.pieces) for p in self.lines) != "word":
            ways.reverse()
        if self.unit != "word":
            ways.append(self.in_characters())
        return [way for index, way in enumerate(ways) if way not in ways[:index]]

    def with_lengths(self, lengths: Sequence[int]) -> Way:
        """The way in which most sentences have these lengths."""
        return max(
            [*self.ways(), self.in_characters()],
            key=lambda way: sum(len(p.pieces) == n for p, n in zip(way, lengths, strict=True)),
        )

    def reaching(self, highest: Sequence[float], what: str, slack: int = 0) -> Way:
        """The way of numbers that go up to `highest` in each sentence.

        Numbers that count larger things stay within the length in smaller ones, so that proves
        nothing. They have to reach the end of some sentences, or come within `slack` of it.
        """
        ways = self.ways()
        fitting = [
            way
            for way in ways
            if all(n <= len(p.pieces) for p, n in zip(way, highest, strict=True))
        ]
        if not fitting:
            return max(ways, key=_size)
        best = min(fitting, key=_size)
        for other in ways:
            telling = [
                n >= len(own.pieces) - slack
                for own, theirs, n in zip(best, other, highest, strict=True)
                if n and (self.unit != "word" or own != theirs)
            ]
            needed = _FEWEST_TO_REACH * len(telling)
            if other is ways[0] is not best and other in fitting and telling:
                needed = max(needed, _FEWEST_TO_OVERRULE)
            if sum(telling) < needed:
                raise InputError(
                    f"{what} seldom reach the end of a sentence, so they may count other units "
                    "than its text shows; give that text with a space between the units that they "
                    "count, and no other spaces"
                )
        return best


def _size(way: Way) -> int:
    return sum(len(line.pieces) for line in way)


def timed(
    delays: Sequence[float], source: Plain, output: Plain, units: tuple[Unit, Unit], place: str
) -> Translation:
    """From one delay for each piece of `output`, in pieces of `source`.

    Reading one piece costs its whole unit, and a unit is written with its last piece.
    """
    _check_delays(delays, place, len(source.pieces), len(output.pieces))
    if list(source.pieces) != split_units(source.text, units[0]):
        read = [0, *(own.stop for own in source.units_of(units[0]))]
        delays = [read[math.ceil(delay)] for delay in delays]
    by_unit = [float(delays[own[-1]]) for own in output.pieces_of(units[1])]
    by_character = units[1] != "word" and all(len(piece) == 1 for piece in output.pieces)
    return Translation(
        output.text,
        delays=by_unit,
        seen=by_unit,
        character_delays=list(delays) if by_character else None,
    )


def _check_delays(delays: Sequence[float], place: str, source_words: int, words: int) -> None:
    if len(delays) != words:
        raise InputError(
            f"{place}: {len(delays)} delays for {words} output words; give one a word, "
            "and none for the end of the sentence"
        )
    for before, delay in itertools.pairwise([0, *delays]):
        if not before <= delay <= source_words:
            raise InputError(
                f"{place}: a delay of {delay:g} after {before:g}; give the source words read so "
                f"far, which never fall and here are {source_words} at most"
            )


def linked(
    pairs: Iterable[tuple[int, int]],
    source: Plain,
    output: Plain,
    units: tuple[Unit, Unit],
    place: str,
) -> Links:
    """From links between pieces. Each links all the units that its two pieces lie in."""
    sources, outputs = source.units_of(units[0]), output.units_of(units[1])
    links: Links = set()
    for s, t in pairs:
        if s >= len(sources) or t >= len(outputs):
            raise InputError(
                f"{place}: {s}-{t} is not a link between {len(sources)} source and "
                f"{len(outputs)} output words; write SOURCE-OUTPUT, counting words from 0"
            )
        # A full stop that was a token of its own says nothing about the word before it.
        if any(map(str.isalnum, output.pieces[t])):
            links.update(itertools.product(sources[s], outputs[t]))
    return links
