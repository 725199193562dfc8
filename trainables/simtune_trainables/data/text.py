"""A file of one side as sentences, and files that go line for line."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from simtune.recipe import InputError
from simtune_trainables.data.fairseq import fairseq_sentences, is_fairseq
from simtune_trainables.data.files import content_suffix, lines_of, raw_lines, whole_text
from simtune_trainables.data.sgm import Version, check_order, read_versions

Role = Literal["source", "reference", "output"]
MOST_HELD_LINES = 20_000_000
MOST_HELD_CHARACTERS = 2**31
_HEAD = 200
"""Enough lines to get past fairseq's log."""
_SGM = re.compile(r"\s*<(srcset|refset|tstset|mteval)[\s>]", re.IGNORECASE)
_XML = re.compile(r"\s*<(\?xml|tmx|dataset|!DOCTYPE)\s")
_T = TypeVar("_T")


def is_sgm(path: Path) -> bool:
    """IWSLT and NIST also publish this form under the name of XML."""
    return content_suffix(path) in (".sgm", ".sgml", ".xml")


def normalise(line: str) -> str:
    """Compose accents, and turn every run of white space of any kind into one space."""
    return " ".join(unicodedata.normalize("NFC", line).split())


def decode_lines(lines: Iterable[bytes], name: object) -> Iterator[str]:
    """The normalised sentences of a stream."""
    return map(normalise, lines_of(lines, name))


@dataclass(frozen=True)
class Side:
    """One version of a text, which can be gone through once."""

    path: Path
    lines: Iterator[str]
    sgm: Version | None = None
    from_fairseq: bool = False


def open_sides(path: Path, role: Role) -> list[Side]:
    """Only an SGM file of references can hold several. The file is read once, as a pipe must be."""
    if is_sgm(path):
        versions = read_versions(whole_text(path), path)
        if role != "reference" and len(versions) > 1:
            raise InputError(
                f"{path} holds {len(versions)} versions of its text; give a file with just one"
            )
        return [Side(path, map(normalise, version.texts), version) for version in versions]
    rest = raw_lines(path)
    head = list(itertools.islice(rest, _HEAD))
    lines = itertools.chain(head, rest)
    if head and (_SGM.match(head[0]) or _XML.match(head[0])):
        raise InputError(
            f"{path} holds SGM or XML, not a sentence a line; give a file whose name ends in "
            ".sgm for one side, or in .tmx or .xml, as {file: FILE}, for both"
        )
    if is_fairseq(head):
        sentences = fairseq_sentences(_held(lines, path), role, path)
        return [Side(path, map(normalise, sentences), from_fairseq=True)]
    return [Side(path, map(normalise, lines))]


def read_lines(path: Path, role: Role = "output") -> Iterator[str]:
    """The sentences of a file. Its role says which of fairseq's lines they are."""
    return open_sides(path, role)[0].lines


def read_sides(files: Sequence[tuple[Path, Role]]) -> list[list[str]]:
    """Files that go line for line. One SGM file may give several references."""
    sides = [side for path, role in files for side in open_sides(path, role)]
    texts = [list(_held(side.lines, side.path)) for side in sides]
    rows = list(rows_of([Side(s.path, iter(t), s.sgm) for s, t in zip(sides, texts, strict=True)]))
    return [text[: len(rows)] for text in texts]


def _held(lines: Iterable[str], path: Path) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(lines, 1):
        characters += len(line)
        if number > MOST_HELD_LINES or characters > MOST_HELD_CHARACTERS:
            raise InputError(
                f"{path} has over {MOST_HELD_LINES:,} lines or {MOST_HELD_CHARACTERS:,} "
                "characters, the limit for a text that is held in memory; give a part of it"
            )
        yield line


def rows_of(sides: Sequence[Side]) -> Iterator[tuple[str, ...]]:
    """Line n of every side, and in the end an error if they do not go line for line.

    Blank lines after the last sentence do not count. A side's own last sentences may be blank,
    but only if all sides have as many lines: anything else could hide a missing line.
    """
    check_order([(side.path, side.sgm) for side in sides if side.sgm])
    filled, lines, length = [0] * len(sides), [0] * len(sides), 0
    for number, row in enumerate(itertools.zip_longest(*(side.lines for side in sides)), 1):
        for index, line in enumerate(row):
            if line is not None:
                lines[index] = number
                filled[index] = number if line else filled[index]
        if any(row):
            if None not in row:
                yield from itertools.repeat(("",) * len(sides), number - 1 - length)
                yield row
            length = number
    longest = max(range(len(sides)), key=lambda index: (filled[index], lines[index]))
    if length == 0:
        raise InputError(f"{sides[longest].path} is empty; give a file with one sentence a line")
    for index, side in enumerate(sides):
        if filled[index] < length and lines[index] != lines[longest]:
            raise InputError(
                f"sides of unequal length: {sides[longest].path} has {length} lines but "
                f"{side.path} has {filled[index]}; line n of each file must belong to the same "
                "sentence"
            )


def parallel_sides(paths: Sequence[Path]) -> list[Side]:
    """The source, and then each reference."""
    source, *targets = paths
    return [
        *open_sides(source, "source"),
        *(s for t in targets for s in open_sides(t, "reference")),
    ]


def filled_first(references: Sequence[str]) -> list[str]:
    """One sentence's references, with those that are missing last."""
    return sorted(references, key=lambda reference: not reference)


def line_for_each(path: Path, sentences: int, role: Role = "output") -> list[str]:
    """A line for each sentence. Any may be blank, and blank lines after them do not count."""
    rest = _held(read_lines(path, role), path)
    lines = list(itertools.islice(rest, sentences))
    more = list(map(bool, rest))
    if len(lines) < sentences or any(more):
        raise InputError(
            f"{path} has {len(lines) + len(more)} lines for {sentences} sentences; give one line "
            "for each"
        )
    return lines


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def spread(lines: Iterable[_T], length: int, at_most: int) -> list[_T]:
    """Evenly spaced lines out of `length`, so that a sample covers all of a concatenated corpus."""
    return list(thinned(lines, length, at_most))


def thinned(lines: Iterable[_T], length: int, at_most: int) -> Iterator[_T]:
    return (line for index, line in enumerate(lines) if index * at_most % length < at_most)
