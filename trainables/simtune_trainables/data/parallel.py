"""The `text` stage: one split of a corpus as clean, parallel files."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

from simtune.recipe import Download, InputError, Progress, Stage, Workspace
from simtune_trainables.data.combined import Reading
from simtune_trainables.data.labels import read_own_labels, write_labels
from simtune_trainables.data.mlqe import read_mlqe
from simtune_trainables.data.named import mlqe_files, multi30k_file, tatoeba_file
from simtune_trainables.data.noise import KINDS
from simtune_trainables.data.plain import Plain, to_plain
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.data.tatoeba import tatoeba_pairs
from simtune_trainables.data.text import is_sgm, parallel_sides, rows_of
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.units import Unit, unit_of

_SAMPLE = 1000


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
    elif split.corpus == "tatoeba":
        settings["tatoeba"] = {"split": split.split, "source": data.source}
        more["file"] = tatoeba_file()
    elif split.file:
        settings["reading"] = asdict(split.reading((data.source, data.target)))
        more["file"] = split.file
    else:
        assert split.source is not None
        files = paths = [split.source, *split.target]
        # A key knows a file by its content, and here its name decides how it is read.
        if sgm := [index for index, path in enumerate(paths) if is_sgm(path)]:
            settings["sgm"] = sgm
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
    inputs, marker = workspace.inputs, settings.get("marker")
    length, sides = _write_sides(_rows(settings, workspace), workspace.out)
    if "labels" in inputs:
        labels = read_own_labels(inputs["labels"], inputs.get("translation"), length)
        write_labels(workspace.out, labels)
    about = {"length": length, "references": sides - 1, "marker": marker}
    (workspace.out / "text.json").write_text(json.dumps(about))
    notes = _preprocessing(ParallelText.open(workspace.out))
    if "toy" in settings:
        notes["corpus"] = "toy is synthetic, so its scores say nothing about real translation"
    yield Progress(notes=notes)


def _rows(settings: Mapping[str, Any], workspace: Workspace) -> Iterable[Sequence[str]]:
    """Each source with its references."""
    inputs = workspace.inputs
    if toy := settings.get("toy"):
        return (p if toy["source"] == "de" else p[::-1] for p in toy_pairs(toy["split"]))
    if tatoeba := settings.get("tatoeba"):
        pairs = tatoeba_pairs(inputs["file"], tatoeba["split"])
        return (pair if tatoeba["source"] == "en" else pair[::-1] for pair in pairs)
    if mlqe := settings.get("mlqe-pe"):
        rows = read_mlqe(inputs["assessments"], inputs["post_edits"])
        if mlqe["source"] == "en":
            return ((row.post_edit, row.source) for row in rows)
        write_labels(workspace.out, (row.label for row in rows))
        return ((row.source, row.post_edit) for row in rows)
    if reading := settings.get("reading"):
        return Reading(**reading).rows(inputs["file"])
    paths = [inputs[name] for name in map(_side_name, range(len(inputs))) if name in inputs]
    return rows_of(parallel_sides(paths))


def _write_sides(rows: Iterable[Sequence[str]], out: Path) -> tuple[int, int]:
    """Returns the numbers of rows and of sides."""
    files: list[TextIO] = []
    length = 0
    with contextlib.ExitStack() as stack:
        for row in rows:
            for index in range(len(row)) if not files else ():
                path = out / f"{_side_name(index)}.txt"
                files.append(stack.enter_context(path.open("w", encoding="utf-8", newline="\n")))
            for file, sentence in zip(files, row, strict=True):
                file.write(f"{sentence}\n")
            length += 1
    if not length:
        raise InputError("a split of the corpus has no sentence; give a larger corpus")
    return length, len(files)


def _preprocessing(text: "ParallelText") -> dict[str, str]:
    """Text is used as it is, so say where that makes scores differ from those on plain text."""
    sides = range(text.references + 1)
    samples = [list(itertools.islice(text.sentences(side), _SAMPLE)) for side in sides]

    def share(sample: list[str], pattern: str) -> float:
        return sum(re.search(pattern, line) is not None for line in sample) / len(sample)

    notes = {}
    if any(share(sample, r"\S@@ \S") > 0.05 for sample in samples):
        notes["warning"] = (
            "the text is split with @@, and is scored in those pieces; set data.subwords to "
            "{type: given} to have them joined"
        )
    if any(share(sample, r"\w \.$") > 0.3 for sample in samples[1:]):
        notes["text"] = "the target is tokenised, so its BLEU is not that of plain text"
    return notes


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

    def given_source(self) -> Iterator[Plain]:
        return iter(to_plain(list(self.lines(0)), marker=self.marker, keep_tokens=True))

    def unit(self, side: int) -> Unit:
        return unit_of(self.sentences(side))
