"""The `text` stage: one split of a corpus as clean, parallel files."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.coder import Coder
from simtune_trainables.data.forms import Form
from simtune_trainables.data.held_out import essence
from simtune_trainables.data.inspection import MAX_LENGTH
from simtune_trainables.data.labels import read_own_labels, write_labels
from simtune_trainables.data.named import DOWNLOADED
from simtune_trainables.data.noise import KINDS
from simtune_trainables.data.origin import Origin, Row, side_name
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.preparation import convert
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.data.text import filled_first, write_lines
from simtune_trainables.data.units import Unit, unit_of

_GIVEN_SOURCE, _GIVEN_FORM = "source.given.txt", "source.form.json"


def text_stage(split: Split, data: Data) -> Stage:
    whole = _whole_text(split, data, data.facts(split).settings)
    if data.overlap != "drop" or split != data.training:
        return whole
    # Only those that matter are inputs, so that another test set does not retrain for nothing.
    seen = [
        _whole_text(scored, data, data.facts(scored).settings)
        for scored in (data.validation, *data.tests.values())
        if data.facts(scored).in_training or {scored.corpus, split.corpus} & {*DOWNLOADED}
    ]
    inputs = {"text": whole} | {f"scored{index}": text for index, text in enumerate(seen)}
    return (
        Stage("text", 1, f"{__name__}:build_unseen", {"overlap": "drop"}, inputs) if seen else whole
    )


def validation_stage(data: Data) -> Stage:
    """For a training, which counts in its model's units however this text is spaced."""
    settings = dict(data.facts(data.validation).settings)
    settings.pop("units", None)
    if not data.marker and all(
        list(form) == ["segmented"] for form in settings.get("forms", {}).values()
    ):
        settings.pop("forms", None)
    return _whole_text(data.validation, data, settings)


def _whole_text(split: Split, data: Data, more: Mapping[str, Any]) -> Stage:
    origin = split.origin(data.languages)
    settings = ({"marker": data.marker} if data.marker else {}) | {**origin.settings, **more}
    labels = {name: path for name in ("labels", "translation") if (path := getattr(split, name))}
    return Stage("text", 1, f"{__name__}:build_text", settings, {**origin.inputs, **labels})


def corpus_settings(data: Data) -> dict[str, Any]:
    """What decides, beside the text and the vocabulary, which pairs a training sees."""
    shares = {kind: share for kind in KINDS if (share := getattr(data.noise, kind))}
    noise = {"noise": shares | {"seed": data.noise.seed}} if shares else {}
    return {"max_length": data.max_length or MAX_LENGTH} | noise


def build_text(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    inputs, out, marker = workspace.inputs, workspace.out, settings.get("marker")
    origin, forms = Origin(settings, inputs), settings.get("forms", {})
    rows = origin.rows()
    if forms:
        rows = _converted(rows, {int(side): Form(**form) for side, form in forms.items()}, marker)
    if count := settings.get("references"):
        rows = ([row[0], *filled_first([*row[1:], *[""] * count])[:count]] for row in rows)
    length = _write_text(rows, marker, out)
    if "0" in forms:
        write_lines(out / _GIVEN_SOURCE, origin.sources())
        (out / _GIVEN_FORM).write_text(json.dumps(forms["0"]))
    if "labels" in inputs:
        write_labels(out, read_own_labels(inputs["labels"], inputs.get("translation"), length))
    elif settings.get("mlqe-pe") == {"source": "ro"}:
        write_labels(out, (row.label for row in origin.assessed))
    synthetic = "toy is synthetic, so its scores say nothing about real translation"
    yield Progress(notes={"corpus": synthetic} if "toy" in settings else {})


def _converted(rows: Iterable[Row], forms: Mapping[int, Form], marker: str | None) -> Iterator[Row]:
    for row in rows:
        yield [
            convert(line, forms[side], marker) if side in forms else line
            for side, line in enumerate(row)
        ]


def build_unseen(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    """The training text, without the pairs whose source is scored."""
    texts = {name: ParallelText.open(folder) for name, folder in workspace.inputs.items()}
    text = texts.pop("text")
    scored = {essence(source) for each in texts.values() for source in each.sentences(0) if source}
    pairs = zip(text.lines(0), text.lines(1), strict=True)
    unseen = (pair for pair in pairs if essence(join_pieces(pair[0], text.marker)) not in scored)
    dropped = text.length - _write_text(unseen, text.marker, workspace.out)
    note = f"{dropped} of {text.length} training pairs were dropped, since their source is scored"
    yield Progress(notes={"unseen": note} if dropped else {})


def _write_text(rows: Iterable[Row], marker: str | None, out: Path) -> int:
    """Returns the number of rows."""
    files: list[TextIO] = []
    length = 0
    with contextlib.ExitStack() as stack:
        for row in rows:
            for index in range(len(row)) if not files else ():
                path = out / f"{side_name(index)}.txt"
                files.append(stack.enter_context(path.open("w", encoding="utf-8", newline="\n")))
            for file, sentence in zip(files, row, strict=True):
                file.write(f"{sentence}\n")
            length += 1
    if not length:
        raise InputError(
            "a split of the corpus has no sentence of its own; give a larger corpus, and training "
            "text that is not all scored"
        )
    about = {"length": length, "references": len(files) - 1, "marker": marker}
    (out / "text.json").write_text(json.dumps(about))
    return length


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
        return self._read(f"{side_name(side)}.txt")

    def _read(self, name: str) -> Iterator[str]:
        with (self.folder / name).open(encoding="utf-8", newline="\n") as file:
            yield from (line.removesuffix("\n") for line in file)

    def sentences(self, side: int) -> Iterator[str]:
        """As a metric reads them."""
        return (join_pieces(line, self.marker) for line in self.lines(side))

    def given_source(self) -> Iterator[Plain]:
        """With the tokens of the user's own file, which delays and alignments may count."""
        form, lines = Form(marker=self.marker), self.lines(0)
        if (described := self.folder / _GIVEN_FORM).is_file():
            form, lines = Form(**json.loads(described.read_text())), self._read(_GIVEN_SOURCE)
        return (Plain.of(line, form) for line in itertools.islice(lines, self.length))

    def in_pieces_of(self, coder: Coder) -> bool:
        """False for a reference of whole words that a model knows only in the user's own pieces."""
        if not self.marker or any(f"{self.marker} " in line for line in self.lines(1)):
            return True
        whole_words = all(piece.endswith(" ") for piece in coder.spell(range(coder.size(1)), 1))
        return whole_words or not any(coder.unknown in coder.body(s, 1) for s in self.lines(1))

    def unit(self, side: int) -> Unit:
        return unit_of(self.sentences(side))
