"""The one place where bytes become sentences."""

import functools
import gzip
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from simtune.recipe import InputError


def normalise(line: str) -> str:
    """Compose accents, and turn every run of white space of any kind into one space."""
    return " ".join(unicodedata.normalize("NFC", line).split())


def decode_lines(raw_lines: Iterable[bytes], name: object) -> Iterator[str]:
    """Normalised sentences. Only a line feed ends one, so no other character can shift pairs."""
    for number, raw in enumerate(raw_lines, 1):
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise _not_utf8(name, number, f"byte 0x{raw[error.start]:02x}") from None
        if "\0" in line:
            raise _not_utf8(name, number, "a zero byte")
        if number == 1 and not line.endswith("\n") and "\r" in line.strip():
            raise InputError(
                f"{name}:1: the lines end in carriage returns alone; convert the file with "
                "`tr '\\r' '\\n'`"
            )
        yield normalise(line)


def _not_utf8(name: object, number: int, found: str) -> InputError:
    return InputError(
        f"{name}:{number}: not UTF-8 text (found {found}); save it as UTF-8, or convert it with "
        "`iconv -f ITS_ENCODING -t UTF-8`"
    )


def read_lines(path: Path) -> Iterator[str]:
    """The sentences of a text file, which is gzipped if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield from decode_lines(file, path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({error}); check the file") from None


def line_for_each(path: Path, sentences: int) -> list[str]:
    """A line for each sentence. Any may be blank, and blank lines after them do not count."""
    lines = list(read_lines(path))
    if len(lines) < sentences or any(lines[sentences:]):
        raise InputError(
            f"{path} has {len(lines)} lines for {sentences} sentences; give one line for each"
        )
    return lines[:sentences]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def spread(lines: Iterable[str], length: int, at_most: int) -> list[str]:
    """Evenly spaced lines out of `length`, so that a sample covers all of a concatenated corpus."""
    return [line for index, line in enumerate(lines) if index * at_most % length < at_most]


def parallel_length(paths: Sequence[Path]) -> int:
    """The number of sentences in files that go line for line, or an error if they do not.

    Blank lines after the last sentence do not count. A side's own last sentences may be blank,
    but only if its lines then add up exactly: anything else could hide a missing line.
    """
    counts = [_count_lines(path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
    length, lines_of_longest = max(counts)
    longest = paths[counts.index(max(counts))]
    if length == 0:
        raise InputError(f"{longest} is empty; give a file with one sentence a line")
    for path, (filled, lines) in zip(paths, counts, strict=True):
        if filled < length and lines not in (length, lines_of_longest):
            raise InputError(
                f"sides of unequal length: {longest} has {length} lines but {path} has {filled}; "
                "line n of each file must belong to the same sentence"
            )
    return length


@functools.cache
def _count_lines(path: Path, modified: int, size: int) -> tuple[int, int]:
    """Lines up to the last that is not blank, and all lines. The other arguments key the cache."""
    filled = lines = 0
    for lines, line in enumerate(read_lines(path), 1):
        if line:
            filled = lines
    return filled, lines
