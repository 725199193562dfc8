"""The `text` stage: one split of a corpus as clean, parallel files."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.recipe import Download, Progress, Stage, Workspace
from simtune_trainables.data.named import multi30k_file
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.data.text import parallel_length, read_lines, write_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.units import Unit, unit_of


def text_stage(split: Split, data: Data) -> Stage:
    settings: dict[str, Any] = {"marker": data.marker} if data.marker else {}
    files: Sequence[Path | Download] = []
    if split.corpus == "toy":
        settings["toy"] = {"split": split.split, "source": data.source}
    elif split.corpus == "multi30k":
        assert split.split is not None
        files = [multi30k_file(split.split, language) for language in (data.source, data.target)]
    else:
        assert split.source is not None
        files = [split.source, *split.target]
    inputs = {_side_name(index): file for index, file in enumerate(files)}
    return Stage("text", 1, f"{__name__}:build_text", settings, inputs)


def _side_name(index: int) -> str:
    return f"target{index}" if index else "source"


def build_text(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    notes = {}
    if toy := settings.get("toy"):
        columns = list(zip(*toy_pairs(toy["split"]), strict=True))
        sides = [iter(side) for side in (columns if toy["source"] == "de" else columns[::-1])]
        length = len(columns[0])
        notes["corpus"] = "toy is synthetic, so its scores say nothing about real translation"
    else:
        paths = [workspace.inputs[_side_name(index)] for index in range(len(workspace.inputs))]
        length = parallel_length(paths)
        sides = [itertools.islice(read_lines(path), length) for path in paths]
    for index, side in enumerate(sides):
        write_lines(workspace.out / f"{_side_name(index)}.txt", side)
    about = {"length": length, "references": len(sides) - 1, "marker": settings.get("marker")}
    (workspace.out / "text.json").write_text(json.dumps(about))
    yield Progress(notes=notes)


def join_pieces(line: str, marker: str | None) -> str:
    """Undo a user's own split into pieces."""
    return f"{line} ".replace(f"{marker} ", "").rstrip() if marker else line


@dataclass(frozen=True)
class ParallelText:
    """The output of a `text` stage. Side 0 is the source, and sides from 1 are references."""

    folder: Path
    length: int
    references: int
    marker: str | None

    @staticmethod
    def open(folder: Path) -> "ParallelText":
        return ParallelText(folder, **json.loads((folder / "text.json").read_text()))

    def lines(self, side: int) -> Iterator[str]:
        """As a model reads them, with any marks between pieces."""
        path = self.folder / f"{_side_name(side)}.txt"
        with path.open(encoding="utf-8", newline="\n") as file:
            yield from (line.removesuffix("\n") for line in file)

    def sentences(self, side: int) -> Iterator[str]:
        """As a metric reads them."""
        return (join_pieces(line, self.marker) for line in self.lines(side))

    def unit(self, side: int) -> Unit:
        return unit_of(self.sentences(side))
