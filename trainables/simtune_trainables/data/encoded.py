"""Pairs of pieces on disk."""

import array
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def write_pairs(pairs: Iterable[tuple[Sequence[int], Sequence[int]]], out: Path) -> None:
    lengths = array.array("i")
    with (out / "source.bin").open("wb") as sources, (out / "target.bin").open("wb") as targets:
        for pair in pairs:
            for pieces, file in zip(pair, (sources, targets), strict=True):
                file.write(np.array(pieces, dtype="<i4").tobytes())
                lengths.append(len(pieces))
    np.save(out / "lengths.npy", np.array(lengths, dtype="<i4").reshape(-1, 2))


class Corpus:
    """The pairs of a `corpus` stage, mapped into memory. Every sentence has its end mark."""

    def __init__(self, folder: Path) -> None:
        self.lengths: NDArray[np.int64] = np.load(folder / "lengths.npy").astype(np.int64)
        """[pairs, side]"""
        self._starts = self.lengths.cumsum(axis=0) - self.lengths
        self._pieces = [np.memmap(folder / f"{s}.bin", "<i4", "r") for s in ("source", "target")]

    def padded(self, pairs: NDArray[np.int64], side: int) -> NDArray[np.int64]:
        """One side of some pairs as [pairs, longest], padded on the right with 0."""
        lengths = self.lengths[pairs, side, None]
        positions = np.arange(lengths.max())
        real = positions < lengths
        pieces = self._pieces[side][(self._starts[pairs, side, None] + positions) * real]
        return np.asarray(pieces * real, dtype=np.int64)
