"""The `text` stage: one split of a corpus as clean, parallel files."""

import contextlib
import heapq
import itertools
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, TextIO

from pydantic import PlainSerializer

from simtune.recipe import InputError, Progress, Stage, Workspace
from simtune_trainables.data.forms import SAMPLE, Form
from simtune_trainables.data.held_out import essence
from simtune_trainables.data.labels import read_own_labels, stored_labels, write_labels
from simtune_trainables.data.moses import is_tokenized
from simtune_trainables.data.named import DOWNLOADED
from simtune_trainables.data.origin import Format, Origin, Row, side_name
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.preparation import convert
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import Split
from simtune_trainables.data.text import filled_first, write_lines
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.units import Unit, unit_of
from simtune_trainables.stages import StageSpec, optional

_GIVEN_SOURCE, _GIVEN_FORM = "source.given.txt", "source.form.json"
_MARKUP = frozenset("_<>&")
"""Language tags and escapes have one of these, and would not survive a change of case."""


def _set_fields(form: Form) -> dict[str, Any]:
    return {name: value for name, value in asdict(form).items() if value}


class Text(StageSpec, Format):
    kind, version = "text", 1
    inputs = ("source", "target*", "file", "assessments", "post_edits", "labels", "translation")
    marker: str | None = optional()
    forms: dict[int, Annotated[Form, PlainSerializer(_set_fields)]] = optional({})
    """By side, where that is not plain text."""
    references: int = optional(0)
    """How many each row gets, if some have fewer."""
    units: dict[int, Unit] = optional({})
    fairseq: tuple[int, ...] = optional(())
    title: bool = optional(False)
    """These three only tell its key from that of a text which was read without regard to them."""

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        inputs, out = workspace.inputs, workspace.out
        origin = Origin(self, inputs)
        rows = map(self._converted, origin.rows()) if self.forms else origin.rows()
        if count := self.references:
            rows = ([row[0], *filled_first([*row[1:], *[""] * count])[:count]] for row in rows)
        length = _write_text(rows, self.marker, out)
        if 0 in self.forms:
            write_lines(out / _GIVEN_SOURCE, origin.sources())
            (out / _GIVEN_FORM).write_text(json.dumps(_set_fields(self.forms[0])))
        if "labels" in inputs:
            write_labels(out, read_own_labels(inputs["labels"], inputs.get("translation"), length))
        elif self.mlqe and self.mlqe.source == "ro":
            write_labels(out, (row.label for row in origin.assessed))
        synthetic = "toy is synthetic, so its scores say nothing about real translation"
        yield Progress(notes={"corpus": synthetic} if self.toy else {})

    def _converted(self, row: Row) -> Row:
        return [
            convert(line, self.forms[side], self.marker) if side in self.forms else line
            for side, line in enumerate(row)
        ]


class UnseenText(StageSpec):
    """The training text, without the pairs whose source is scored."""

    kind, version, inputs = "text", 1, ("text", "scored*")

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        texts = {name: ParallelText.open(folder) for name, folder in workspace.inputs.items()}
        text = texts.pop("text")
        scored = {essence(s) for each in texts.values() for s in each.sentences(0) if s}
        pairs = zip(text.lines(0), text.lines(1), strict=True)
        unseen = (p for p in pairs if essence(join_pieces(p[0], text.marker)) not in scored)
        dropped = text.length - _write_text(unseen, text.marker, workspace.out)
        note = f"{dropped} of {text.length} training pairs were dropped, as their source is scored"
        yield Progress(notes={"unseen": note} if dropped else {})


class LimitedText(StageSpec):
    """A random subset of a text, in its order. A larger one holds every smaller one."""

    kind, version, inputs = "text", 1, ("text",)
    limit: int
    held_out: bool = optional(False)

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text, out = ParallelText.open(workspace.inputs["text"]), workspace.out
        draw = random.Random(0).random  # the one method whose numbers no Python may change
        chosen = set(heapq.nsmallest(self.limit, range(text.length), key=lambda _: draw()))
        rows = enumerate(text.rows())
        kept = _write_text((row for n, row in rows if n in chosen), text.marker, out)
        if labels := stored_labels(text.folder):
            write_labels(out, (labels[n] for n in sorted(chosen)))
        what = "sentences of a scored split" if self.held_out else "training pairs"
        yield Progress(notes={"limit": f"a random {kept} of {text.length} {what} are used"})


class CapitalizedText(StageSpec):
    """A text with random words of its source in capitals, which is hard for many models."""

    kind, version, inputs = "text", 1, ("text",)
    share: float

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        text, draw = ParallelText.open(workspace.inputs["text"]), random.Random(0).random
        if all(line == line.upper() for line in text.lines(0)):
            raise InputError("capitals: this source has no small letters; remove the key")

        def capitalized(word: str) -> str:
            return word.upper() if draw() < self.share and _MARKUP.isdisjoint(word) else word

        rows = ([" ".join(map(capitalized, row[0].split(" "))), *row[1:]] for row in text.rows())
        _write_text(rows, text.marker, workspace.out)
        if labels := stored_labels(text.folder):
            write_labels(workspace.out, labels)
        yield Progress()


def text_stage(split: Split, data: Data) -> Stage:
    """The text that a model gets."""
    return limited_stage(_capitalized(unchanged_stage(split, data), split), split, data)


def limited_stage(text: Stage, split: Split, data: Data) -> Stage:
    """The same lines are chosen from every form of a split's text."""
    if split.limit and data.subset(split):
        return LimitedText(limit=split.limit, held_out=True).stage(text=text)
    return text


def unchanged_stage(split: Split, data: Data) -> Stage:
    """Without the split's own `limit` and `capitals`: for judges, and for finding overlap."""
    text, limit = all_pairs_stage(split, data), data.subset(split)
    return LimitedText(limit=limit).stage(text=text) if limit and split == data.training else text


def all_pairs_stage(split: Split, data: Data) -> Stage:
    """Without `data.limit` either."""
    text = _whole_text(split, data, data.facts(split).settings)
    return _unseen(text, data) if split == data.training and data.overlap == "drop" else text


def _capitalized(text: Stage, split: Split) -> Stage:
    return CapitalizedText(share=split.capitals).stage(text=text) if split.capitals else text


def _unseen(whole: Stage, data: Data) -> Stage:
    # Only those that matter are inputs, so that another test set does not retrain for nothing.
    seen = [
        _whole_text(scored, data, data.facts(scored).settings)
        for scored in (data.validation, *data.tests.values())
        if data.facts(scored).in_training or {scored.corpus, data.training.corpus} & {*DOWNLOADED}
    ]
    inputs = {f"scored{index}": text for index, text in enumerate(seen)}
    return UnseenText().stage(text=whole, **inputs) if seen else whole


def validation_stage(data: Data) -> Stage:
    """For a training, which counts in its model's units however this text is spaced.

    It takes its own sample, so another `limit` trains nothing again.
    """
    settings = dict(data.facts(data.validation).settings)
    settings.pop("units", None)
    if not data.marker and all(
        list(form) == ["segmented"] for form in settings.get("forms", {}).values()
    ):
        settings.pop("forms", None)
    return _capitalized(_whole_text(data.validation, data, settings), data.validation)


def _whole_text(split: Split, data: Data, more: Mapping[str, Any]) -> Stage:
    origin = split.origin(data.languages)
    text = Text(marker=data.marker, **origin.format.model_dump(), **more)
    return text.stage(**origin.inputs, labels=split.labels, translation=split.translation)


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

    def rows(self) -> Iterator[Row]:
        return zip(*map(self.lines, range(1 + self.references)), strict=True)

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

    def in_pieces_of(self, tokenizer: Tokenizer) -> bool:
        """Whether it has a reference that a model could write, in its own tokens and pieces."""
        if not self.references:
            return False
        forms = (is_tokenized(list(itertools.islice(self.sentences(n), SAMPLE))) for n in (0, 1))
        if list(forms) == [True, False]:
            return False
        if not self.marker or any(f"{self.marker} " in line for line in self.lines(1)):
            return True
        whole_words = all(
            piece.endswith(" ") for piece in tokenizer.spell(range(tokenizer.size(1)), 1)
        )
        return whole_words or not any(
            tokenizer.unknown in tokenizer.body(s, 1) for s in self.lines(1)
        )

    def unit(self, side: int) -> Unit:
        return unit_of(self.sentences(side))
