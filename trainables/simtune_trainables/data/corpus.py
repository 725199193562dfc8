"""The `corpus` stage: vocabularies, and the training pairs as memory-mapped arrays of pieces."""

import array
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtune.recipe import InputError, Progress, Workspace
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import spread
from simtune_trainables.data.vocabulary import EOS, Vocabularies, learn_pieces

_SIDES = ("source", "target")
_LINES_FOR_SENTENCEPIECE = 1_000_000


def build_corpus(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    text = ParallelText.open(workspace.inputs["text"])
    subwords = settings["subwords"]
    at_most = text.length if text.marker else _LINES_FOR_SENTENCEPIECE
    samples = [spread(text.lines(side), text.length, at_most) for side in (0, 1)]
    groups = [samples[0] + samples[1]] if subwords["joint"] else samples
    units = [text.unit(0), text.unit(1)]
    sides = [subwords, {**subwords, "size": subwords.get("target_size", subwords.get("size"))}]
    pieces = [
        learn_pieces(lines, sides[side], by_character=side == 0 and units[0] == "character")
        for side, lines in enumerate(groups)
    ]
    Vocabularies.write(workspace.out / "vocabulary", pieces, units, text.marker)
    vocabularies = Vocabularies.open(workspace.out / "vocabulary")
    kept = _encode(text, vocabularies, settings["max_length"], workspace.out)

    notes = {}
    sizes = zip(sides, (len(vocabularies.source), len(vocabularies.target)), strict=True)
    lowered = [f"from {s['size']} to {size}" for s, size in sizes if size < (s.get("size") or 0)]
    if lowered:
        notes["vocabulary"] = (
            f"lowered {' and '.join(dict.fromkeys(lowered))} pieces, "
            "which is all that the corpus supports"
        )
    if kept < text.length:
        notes["dropped"] = (
            f"{text.length - kept} of {text.length} training pairs had a side that was empty or "
            f"longer than {settings['max_length']} pieces"
        )
    if unspaced := [side for side, unit in zip(_SIDES, units, strict=True) if unit == "character"]:
        notes["units"] = f"the {' and '.join(unspaced)} has no spaces, so it counts in characters"
    yield Progress(notes=notes)


def _encode(text: ParallelText, vocabularies: Vocabularies, max_length: int, out: Path) -> int:
    lengths = array.array("i")
    with (out / "source.bin").open("wb") as sources, (out / "target.bin").open("wb") as targets:
        for source, target in zip(text.lines(0), text.lines(1), strict=True):
            pair = vocabularies.source.encode(source), vocabularies.target.encode(target)
            if all(0 < len(pieces) <= max_length for pieces in pair):
                for pieces, file in zip(pair, (sources, targets), strict=True):
                    file.write(np.array([*pieces, EOS], dtype="<i4").tobytes())
                    lengths.append(len(pieces) + 1)
    if not lengths:
        raise InputError(
            f"data.train: every pair has a side that is empty or over {max_length} pieces; "
            "check the files, or raise data.max_length"
        )
    np.save(out / "lengths.npy", np.array(lengths, dtype="<i4").reshape(-1, 2))
    return len(lengths) // 2


class Corpus:
    """The output of a `corpus` stage. Every sentence ends in EOS."""

    def __init__(self, folder: Path) -> None:
        self.vocabulary_folder = folder / "vocabulary"
        self.vocabularies = Vocabularies.open(self.vocabulary_folder)
        self.lengths: NDArray[np.int64] = np.load(folder / "lengths.npy").astype(np.int64)
        """[pairs, side]"""
        self._starts = self.lengths.cumsum(axis=0) - self.lengths
        self._pieces = [np.memmap(folder / f"{side}.bin", "<i4", mode="r") for side in _SIDES]

    def padded(self, pairs: NDArray[np.int64], side: int) -> NDArray[np.int64]:
        """One side of some pairs as [pairs, longest], padded on the right with 0."""
        lengths = self.lengths[pairs, side, None]
        positions = np.arange(lengths.max())
        real = positions < lengths
        pieces = self._pieces[side][(self._starts[pairs, side, None] + positions) * real]
        return np.asarray(pieces * real, dtype=np.int64)
