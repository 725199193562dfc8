"""Pairs of pieces on disk. Their lengths can be read without any vocabulary."""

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


def pair_lengths(folder: Path) -> NDArray[np.int64]:
    """[pairs, side], end marks included."""
    return np.asarray(np.load(folder / "lengths.npy"), dtype=np.int64)
