"""How long an output may grow before it counts as a runaway, and the stage that settles it.

The caps are no part of a training, so that stored models get them too. Validation inside a
training keeps the least ones, because its curves belong to the training's key.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from simtune.recipe import Progress, Stage, Workspace
from simtune.stored import Home, stage_input
from simtune_trainables.models.formats import read_record, reading_model, write_record

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

CAPS_FILE = "caps.json"
_SLACK = 10
_COVERED = 0.999
"""The share of the pairs that the ratio must fit. The others are mostly misaligned."""
_RATIO_MARGIN, _LENGTH_MARGIN = 1.25, 2
"""Test sentences are never dropped, so they outgrow the training pairs."""


@dataclass(frozen=True)
class Caps:
    """An output has at most `ratio` pieces for each one read, and ten more, up to `longest`."""

    ratio: int
    longest: int

    def most(self, read: Tensor) -> Tensor:
        """Without the end mark. A cap that followed the source's whole length would leak it."""
        return (self.ratio * read + _SLACK).clamp(max=self.longest)

    def fitting(self, lengths: ArrayLike) -> Self:
        """Raised as far as pairs of these lengths [pairs, side] need, end marks included."""
        import numpy as np

        source, target = np.reshape(lengths, (-1, 2)).T
        if not len(source):
            return self
        ratio = np.quantile((_RATIO_MARGIN * target - _SLACK) / source, _COVERED, method="higher")
        longest = _LENGTH_MARGIN * int(target.max())
        return type(self)(max(self.ratio, math.ceil(ratio)), max(self.longest, longest))

    def fitting_corpus(self, folder: Path) -> Self:
        from simtune_trainables.data.encoded import pair_lengths

        return self.fitting(pair_lengths(folder))

    def save(self, folder: Path) -> None:
        if self != LEAST:
            write_record(folder / CAPS_FILE, asdict(self))

    @staticmethod
    def open(folder: Path) -> Caps:
        """Those of an export, or of a `caps` stage."""
        if not os.path.lexists(folder / CAPS_FILE):
            return LEAST
        with reading_model(folder):
            record = read_record(folder / CAPS_FILE)
            return Caps(*(max(least, record[name]) for name, least in asdict(LEAST).items()))


LEAST = Caps(ratio=2, longest=200)


def caps_of(model: str | os.PathLike[str], home: Home) -> Caps:
    """Those of an exported folder, or of a model in the store."""
    if Path(model).is_dir():
        return Caps.open(Path(model))
    corpus = stage_input(os.fspath(model), "corpus", home)
    return _of_stored_corpus(corpus) if corpus else LEAST


@functools.cache
def _of_stored_corpus(folder: Path) -> Caps:
    return LEAST.fitting_corpus(folder)


def caps_stage(corpus: Stage, least: Caps = LEAST) -> Stage:
    return Stage("caps", 1, f"{__name__}:build_caps", asdict(least), {"corpus": corpus})


def build_caps(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    Caps(**settings).fitting_corpus(workspace.inputs["corpus"]).save(workspace.out)
    yield Progress()
