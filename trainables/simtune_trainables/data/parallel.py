"""The `text` stage: one split of a corpus as clean, parallel files."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.recipe import Download, Progress, Stage, Workspace
from simtune_trainables.data.labels import read_own_labels, write_labels
from simtune_trainables.data.mlqe import read_mlqe
from simtune_trainables.data.named import mlqe_files, multi30k_file
from simtune_trainables.data.noise import KINDS
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.data.text import parallel_length, read_lines, write_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.units import Unit, unit_of


def text_stage(split: Split, data: Data) -> Stage:
    settings: dict[str, Any] = {"marker": data.marker} if data.marker else {}
    files: Sequence[Path | Download] = []
    more: dict[str, Path | Download] = {}
    if split.corpus == "toy":
        settings["toy"] = {"split": split.split, "source": data.source}
    elif split.corpus == "mlqe-pe":
        assert split.split is not None
        settings["mlqe-pe"] = {"source": data.source}
        more["assessments"], more["post_edits"] = mlqe_files(split.split)
    elif split.corpus == "multi30k":
        assert split.split is not None
        files = [multi30k_file(split.split, language) for language in (data.source, data.target)]
    else:
        assert split.source is not None
        files = [split.source, *split.target]
    more |= {name: path for name in ("labels", "translation") if (path := getattr(split, name))}
    inputs = {_side_name(index): file for index, file in enumerate(files)} | more
    return Stage("text", 1, f"{__name__}:build_text", settings, inputs)


def corpus_settings(data: Data) -> dict[str, Any]:
    """What decides, beside the text and the vocabulary, which pairs a training sees."""
    shares = {kind: share for kind in KINDS if (share := getattr(data.noise, kind))}
    noise = {"noise": shares | {"seed": data.noise.seed}} if shares else {}
    return {"max_length": data.max_length} | noise


def _side_name(index: int) -> str:
    return f"target{index}" if index else "source"


def build_text(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    notes, inputs = {}, workspace.inputs
    if toy := settings.get("toy"):
        columns = list(zip(*toy_pairs(toy["split"]), strict=True))
        sides: list[Iterator[str]] = [
            iter(side) for side in (columns if toy["source"] == "de" else columns[::-1])
        ]
        length = len(columns[0])
        notes["corpus"] = "toy is synthetic, so its scores say nothing about real translation"
    elif mlqe := settings.get("mlqe-pe"):
        rows = read_mlqe(inputs["assessments"], inputs["post_edits"])
        sides, length = [(r.source for r in rows), (r.post_edit for r in rows)], len(rows)
        if mlqe["source"] == "ro":
            write_labels(workspace.out, (row.label for row in rows))
        else:
            sides.reverse()
    else:
        paths = [inputs[name] for name in map(_side_name, range(len(inputs))) if name in inputs]
        length = parallel_length(paths)
        sides = [itertools.islice(read_lines(path), length) for path in paths]
    for index, side in enumerate(sides):
        write_lines(workspace.out / f"{_side_name(index)}.txt", side)
    if "labels" in inputs:
        labels = read_own_labels(inputs["labels"], inputs.get("translation"), length)
        write_labels(workspace.out, labels)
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
