"""The `corpus` stage: vocabularies, and the training pairs as memory-mapped arrays of pieces."""

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.data.coder import Coder
from simtune_trainables.data.encoded import pair_lengths, write_pairs
from simtune_trainables.data.noise import KINDS, Pair, add_noise
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread, thinned
from simtune_trainables.data.vocabulary import Vocabularies, learn_pieces

_SIDES = ("source", "target")
_LINES_FOR_SENTENCEPIECE = 1_000_000
_UNRELATED = 100_000
"""How many targets noise draws from."""


@dataclass(frozen=True)
class _Sample:
    """Lines to learn pieces from. They are read anew each time, and never held."""

    text: ParallelText
    sides: tuple[int, ...]
    at_most: int

    def __iter__(self) -> Iterator[str]:
        for side in self.sides:
            yield from thinned(self.text.lines(side), self.text.length, self.at_most)


def build_corpus(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    text = ParallelText.open(workspace.inputs["text"])
    subwords = settings["subwords"]
    at_most = text.length if text.marker else _LINES_FOR_SENTENCEPIECE
    groups = [_Sample(text, s, at_most) for s in ([(0, 1)] if subwords["joint"] else [(0,), (1,)])]
    units = [text.unit(0), text.unit(1)]
    sides = [subwords, {**subwords, "size": subwords.get("target_size", subwords.get("size"))}]
    pieces = [
        learn_pieces(lines, sides[side], side == 0 and units[0] != "word", units[0])
        for side, lines in enumerate(groups)
    ]
    Vocabularies.write(workspace.out / "vocabulary", pieces, units, text.marker)
    vocabularies = Vocabularies.open(workspace.out / "vocabulary")

    notes = encode_corpus(text, vocabularies, settings, workspace.out)
    sizes = zip(sides, (len(vocabularies.source), len(vocabularies.target)), strict=True)
    lowered = [f"from {s['size']} to {size}" for s, size in sizes if size < (s.get("size") or 0)]
    if lowered:
        notes["vocabulary"] = (
            f"lowered {' and '.join(dict.fromkeys(lowered))} pieces, "
            "which is all that the corpus supports"
        )
    if unspaced := {side: unit for side, unit in zip(_SIDES, units, strict=True) if unit != "word"}:
        notes["units"] = "; ".join(
            f"the {side} has no spaces, so it counts in {unit}s" for side, unit in unspaced.items()
        )
    yield Progress(notes=notes)


def encode_corpus(
    text: ParallelText, coder: Coder, settings: Mapping[str, Any], out: Path
) -> dict[str, str]:
    """Write the pairs that fit `max_length`, with any `noise`. Returns notes for the results."""
    limit, notes = settings["max_length"], {}
    pairs: Iterable[Pair] = (
        pair
        for source, target in zip(text.lines(0), text.lines(1), strict=True)
        if _fits(pair := Pair(coder.body(source, 0), coder.body(target, 1)), limit)
    )
    if noise := settings.get("noise"):
        others = (coder.body(line, 1) for line in spread(text.lines(1), text.length, _UNRELATED))
        pool = [other for other in others if 0 < len(other) <= limit]
        pairs = add_noise(pairs, noise, pool, coder.unknown) if pool else ()
    kinds: collections.Counter[str | None] = collections.Counter()

    def framed(pair: Pair) -> tuple[list[int], list[int]]:
        kinds[pair.noise] += 1
        return coder.framed(pair.source, 0), coder.framed(pair.target, 1)

    write_pairs(map(framed, pairs), out)
    if not kinds:
        raise InputError(
            f"data.train: every pair has a side that is empty or over {limit} pieces; "
            "check the files, or raise data.max_length"
        )
    if dropped := text.length - kinds.total():
        notes["dropped"] = (
            f"{dropped} of {text.length} training pairs had a side that was empty or "
            f"longer than {limit} pieces"
        )
    if noise:
        counts = ", ".join(f"{kinds[kind]} {kind}" for kind in KINDS if kind in noise)
        notes["noise"] = f"of {kinds.total()} training pairs, {counts}"
    return notes


def _fits(pair: Pair, limit: int) -> bool:
    return 0 < len(pair.source) <= limit and 0 < len(pair.target) <= limit


class Corpus:
    """The output of a `corpus` stage. Every sentence has its end mark."""

    def __init__(self, folder: Path) -> None:
        self.vocabulary_folder = folder / "vocabulary"
        self.lengths = pair_lengths(folder)
        """[pairs, side]"""
        self._starts = self.lengths.cumsum(axis=0) - self.lengths
        self._pieces = [np.memmap(folder / f"{side}.bin", "<i4", mode="r") for side in _SIDES]

    @functools.cached_property
    def vocabularies(self) -> Vocabularies:
        """Pairs that were encoded for an existing model come without any."""
        return Vocabularies.open(self.vocabulary_folder)

    def padded(self, pairs: NDArray[np.int64], side: int) -> NDArray[np.int64]:
        """One side of some pairs as [pairs, longest], padded on the right with 0."""
        lengths = self.lengths[pairs, side, None]
        positions = np.arange(lengths.max())
        real = positions < lengths
        pieces = self._pieces[side][(self._starts[pairs, side, None] + positions) * real]
        return np.asarray(pieces * real, dtype=np.int64)
