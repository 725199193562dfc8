"""Where a split's rows come from, and what one pass over them shows."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer

from simtune.recipe import Download, InputError
from simtune.stored import checksum
from simtune_trainables.data.combined import Reading
from simtune_trainables.data.forms import SAMPLE
from simtune_trainables.data.mlqe import Assessed, read_mlqe
from simtune_trainables.data.tatoeba import tatoeba_pairs
from simtune_trainables.data.text import is_sgm, parallel_sides, read_lines, rows_of
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.units import UNIT_SAMPLE
from simtune_trainables.stages import Fields, optional

Row = Sequence[str]
"""A source and its references, of which some rows may have more than others."""


def side_name(index: int) -> str:
    return f"target{index}" if index else "source"


class Part(Fields):
    """Of a named corpus."""

    split: str = optional("")
    source: str


class Format(Fields):
    """How to read a split's files. Without any of these, they hold a sentence a line."""

    sgm: tuple[int, ...] = optional(())
    """The files in that form: a key knows a file by its content, and its name decides this."""
    reading: Annotated[Reading, PlainSerializer(Reading.for_key, when_used="json")] | None = (
        optional()
    )
    toy: Part | None = optional()
    tatoeba: Part | None = optional()
    mlqe: Part | None = optional(alias="mlqe-pe")


@dataclass(frozen=True, eq=False)
class Origin:
    """Two are equal if their content is."""

    format: Format
    inputs: Mapping[str, Path | Download]

    @staticmethod
    def of_files(files: Sequence[Path | Download]) -> "Origin":
        sgm = [index for index, file in enumerate(files) if isinstance(file, Path) and is_sgm(file)]
        inputs = {side_name(index): file for index, file in enumerate(files)}
        return Origin(Format(sgm=tuple(sgm)), inputs)

    @functools.cached_property
    def _content(self) -> str:
        files = {name: _checksum(file) for name, file in self.inputs.items()}
        return json.dumps([self.format.model_dump(), files])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Origin) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @property
    def is_local(self) -> bool:
        return all(isinstance(file, Path) for file in self.inputs.values())

    def path(self, name: str) -> Path:
        path = self.inputs[name]
        assert isinstance(path, Path)
        return path

    @property
    def side_paths(self) -> list[Path]:
        """Empty, unless each side has a file of its own."""
        names = map(side_name, range(len(self.inputs)))
        return [self.path(name) for name in names if name in self.inputs]

    @functools.cached_property
    def assessed(self) -> list[Assessed]:
        return read_mlqe(self.path("assessments"), self.path("post_edits"))

    def rows(self) -> Iterable[Row]:
        if toy := self.format.toy:
            return (p if toy.source == "de" else p[::-1] for p in toy_pairs(toy.split))
        if tatoeba := self.format.tatoeba:
            pairs = tatoeba_pairs(self.path("file"), tatoeba.split)
            return (pair if tatoeba.source == "en" else pair[::-1] for pair in pairs)
        if mlqe := self.format.mlqe:
            edited = ((row.source, row.post_edit) for row in self.assessed)
            return (pair if mlqe.source == "ro" else pair[::-1] for pair in edited)
        if reading := self.format.reading:
            return reading.rows(self.path("file"))
        return rows_of(parallel_sides(self.side_paths))

    def sources(self) -> Iterator[str]:
        paths = self.side_paths
        return read_lines(paths[0], "source") if paths else (row[0] for row in self.rows())


def _checksum(file: Path | Download) -> str:
    try:
        return checksum(file) if isinstance(file, Path) else file.sha256
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}); check the file") from None


@dataclass(frozen=True)
class Survey:
    length: int
    head: list[list[str]]
    """Each side's first lines, which decide its unit."""
    sample: list[list[str]]
    """Each side's lines from all over the split."""
    longest: tuple[int, int, int]
    """The characters, line and side of the longest sentence."""
    stated: list[str | None]
    """The language that each side's own file gives."""
    layout: dict[str, Any]
    """What makes the rows other than the lines of the files, as settings of the `text` stage."""


@functools.lru_cache(maxsize=64)
def survey(origin: Origin) -> Survey:
    """Reads every row, so any fault in the files is raised here."""
    sides = parallel_sides(origin.side_paths) if origin.side_paths else []
    head: list[Row] = []
    sample: list[Row] = []
    length, stride, longest, widths, has_gaps = 0, 1, (0, 0, 0), set[int](), False
    for row in rows_of(sides) if sides else origin.rows():
        if length < UNIT_SAMPLE:
            head.append(row)
        if length % stride == 0:
            sample.append(row)
            if len(sample) == 2 * SAMPLE:
                sample, stride = sample[::2], 2 * stride
        length += 1
        if (characters := max(map(len, row))) > longest[0]:
            longest = characters, length, list(map(len, row)).index(characters)
        widths.add(len(row))
        has_gaps = has_gaps or (len(row) > 2 and any(row[1:]) and not all(row[1:]))
    if not length:
        raise InputError(f"{origin.path('file')} is empty; give a file with one pair in each row")
    layout: dict[str, Any] = {}
    if has_gaps or len(widths) > 1:
        layout["references"] = max(widths) - 1
    if numbered := [index for index, side in enumerate(sides) if side.from_fairseq]:
        layout["fairseq"] = numbered
    reading = origin.format.reading
    if reading and reading.has_title(origin.path("file")):
        layout["title"] = True
    stated = [side.sgm.language if side.sgm else None for side in sides]
    width = max(widths)
    return Survey(length, _columns(head, width), _columns(sample, width), longest, stated, layout)


def _columns(rows: Sequence[Row], width: int) -> list[list[str]]:
    return [[row[side] if side < len(row) else "" for row in rows] for side in range(width)]
