"""The one place where bytes become sentences."""

import bz2
import functools
import gzip
import io
import itertools
import lzma
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from simtune.recipe import InputError
from simtune_trainables.data.sgm import Segments, read_segments

MOST_LINE_BYTES = 2**20
_T = TypeVar("_T")


def _open_zstandard(path: Path) -> io.BufferedReader:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(str(path)), "zstd"))


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")


def content_suffix(path: Path) -> str:
    """The suffix before that of any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def is_sgm(path: Path) -> bool:
    """IWSLT and NIST also publish this form under the name of XML."""
    return content_suffix(path) in (".sgm", ".sgml", ".xml")


def normalise(line: str) -> str:
    """Compose accents, and turn every run of white space of any kind into one space."""
    return " ".join(unicodedata.normalize("NFC", line).split())


def decode_lines(lines: Iterable[bytes], name: object) -> Iterator[str]:
    """Normalised sentences. Only a line feed ends one, so no other character can shift pairs."""
    return map(normalise, _decoded(lines, name))


def _decoded(lines: Iterable[bytes], name: object) -> Iterator[str]:
    for number, raw in enumerate(lines, 1):
        if len(raw) > MOST_LINE_BYTES:
            raise InputError(
                f"{name}:{number}: a line may have 1 MiB at most; put one sentence on each line, "
                "and end it with a line feed"
            )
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
        yield line


def _not_utf8(name: object, number: int, found: str) -> InputError:
    return InputError(
        f"{name}:{number}: not UTF-8 text (found {found}); save it as UTF-8, or convert it with "
        "`iconv -f ITS_ENCODING -t UTF-8`"
    )


def raw_lines(path: Path) -> Iterator[str]:
    """The lines of a file as they are. Its suffix says whether and how it is compressed."""
    if content_suffix(path) in _ARCHIVES:
        raise InputError(f"{path} is an archive; unpack it, and name the file that it holds")
    try:
        opener = _OPENERS.get(path.suffix.lower())
        with opener(path) if opener else path.open("rb") as file:
            yield from _decoded(iter(lambda: file.readline(MOST_LINE_BYTES + 1), b""), path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error}); check the file") from None


def read_lines(path: Path) -> Iterator[str]:
    """The sentences of a text file or an SGM file."""
    first, *others = _versions(path)
    if others:
        raise _several(path, 1 + len(others))
    return first


def _versions(path: Path) -> list[Iterator[str]]:
    if is_sgm(path):
        return [(normalise(text) for *_, text in part) for part in _segments(path)]
    return [map(normalise, raw_lines(path))]


def _several(path: Path, count: int) -> InputError:
    return InputError(f"{path} holds {count} versions of its text; give a file with just one")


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


def spread(lines: Iterable[_T], length: int, at_most: int) -> list[_T]:
    """Evenly spaced lines out of `length`, so that a sample covers all of a concatenated corpus."""
    return list(thinned(lines, length, at_most))


def thinned(lines: Iterable[_T], length: int, at_most: int) -> Iterator[_T]:
    return (line for index, line in enumerate(lines) if index * at_most % length < at_most)


def parallel_length(paths: Sequence[Path]) -> int:
    """The number of sentences in files that go line for line, or an error if they do not.

    Blank lines after the last sentence do not count. A side's own last sentences may be blank,
    but only if all sides have as many lines: anything else could hide a missing line.
    """
    _check_order([path for path in paths if is_sgm(path)])
    counts = [_count_lines(path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
    length, lines_of_longest = max(counts)
    longest = paths[counts.index(max(counts))]
    if length == 0:
        raise InputError(f"{longest} is empty; give a file with one sentence a line")
    for path, (filled, lines) in zip(paths, counts, strict=True):
        if filled < length and lines != lines_of_longest:
            raise InputError(
                f"sides of unequal length: {longest} has {length} lines but {path} has {filled}; "
                "line n of each file must belong to the same sentence"
            )
    return length


def parallel_sides(paths: Sequence[Path]) -> list[Iterator[str]]:
    """The source, and then each reference, of which one SGM file may hold several."""
    length, versions = parallel_length(paths), list(map(_versions, paths))
    if len(versions[0]) > 1:
        raise _several(paths[0], len(versions[0]))
    return [itertools.islice(side, length) for sides in versions for side in sides]


def _check_order(paths: Sequence[Path]) -> None:
    listed = [(path, [s[:2] for s in part]) for path in paths for part in _segments(path)]
    for path, ids in listed[1:]:
        for one, other in itertools.zip_longest(listed[0][1], ids):
            if one != other:
                document, segment = one or other
                raise InputError(
                    f"{listed[0][0]} and {path} differ at segment {segment} of document "
                    f"{document}; give files with the same segments in the same order"
                )


def _segments(path: Path) -> list[Segments]:
    return _parsed(path, path.stat().st_mtime_ns, path.stat().st_size)


@functools.lru_cache(maxsize=64)
def _parsed(path: Path, modified: int, size: int) -> list[Segments]:
    return read_segments((line.removesuffix("\n") for line in raw_lines(path)), path)


@functools.cache
def _count_lines(path: Path, modified: int, size: int) -> tuple[int, int]:
    """Lines up to the last that is not blank, and all lines. The other arguments key the cache."""
    filled = lines = 0
    for lines, line in enumerate(_versions(path)[0], 1):
        if line:
            filled = lines
    return filled, lines
