"""The one place where a file's bytes become lines."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from simtune.recipe import InputError

MOST_LINE_BYTES = 2**20
MOST_WHOLE_BYTES = 2**27
"""For a format that must be read whole."""


def _open_zstandard(file: IO[bytes]) -> io.BufferedReader:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
_POINTERS = {
    b"version https://git-lfs.github.com/spec/": ("Git LFS", "git lfs pull"),
    b"/annex/objects/": ("git-annex", "git annex get"),
}


def content_suffix(path: Path) -> str:
    """The suffix before that of any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A file's content. Its suffix says whether and how it is compressed."""
    if content_suffix(path) in _ARCHIVES:
        raise InputError(f"{path} is an archive; unpack it, and name the file that it holds")
    try:
        with path.open("rb") as file:
            for start, (tool, command) in _POINTERS.items():
                if file.peek().startswith(start):
                    raise InputError(
                        f"{path} is a {tool} pointer, not the text itself; fetch the file with "
                        f"`{command}`"
                    )
            with _OPENERS.get(path.suffix.lower(), contextlib.nullcontext)(file) as content:
                yield content
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error}); check the file") from None


def raw_lines(path: Path) -> Iterator[str]:
    """The lines of a file as they are."""
    with unpacked(path) as file:
        yield from lines_of(file, path)


def whole_text(path: Path) -> str:
    """For a format whose lines mean nothing, and so may be of any length."""
    with unpacked(path) as file:
        content = file.read(MOST_WHOLE_BYTES + 1)
    if len(content) > MOST_WHOLE_BYTES:
        raise InputError(
            f"{path} unpacks to over {MOST_WHOLE_BYTES // 2**20} MiB, the limit for SGM, XML and "
            "JSON arrays; save it as plain text, TSV or JSON Lines"
        )
    return _decoded(content, path, 1)


def lines_of(file: Iterable[bytes], name: object) -> Iterator[str]:
    """Only a line feed ends one, so no other character can shift pairs."""
    if isinstance(file, io.IOBase):
        # Left to itself, a file would read an endless line whole.
        file = iter(functools.partial(file.readline, MOST_LINE_BYTES + 1), b"")
    for number, raw in enumerate(file, 1):
        if len(raw) > MOST_LINE_BYTES:
            raise InputError(
                f"{name}:{number}: a line may have 1 MiB at most; put one sentence on each line, "
                "and end it with a line feed"
            )
        line = _decoded(raw, name, number)
        if number == 1 and not line.endswith("\n") and "\r" in line.strip():
            raise InputError(
                f"{name}:1: the lines end in carriage returns alone; convert the file with "
                "`tr '\\r' '\\n'`"
            )
        yield line


def _decoded(raw: bytes, name: object, first_line: int) -> str:
    try:
        text = raw.decode().removeprefix("\ufeff")
        if "\0" not in text:
            return text
        at, found = raw.index(0), "a zero byte"
    except UnicodeDecodeError as error:
        at, found = error.start, f"byte 0x{raw[error.start]:02x}"
    number = first_line + raw.count(b"\n", 0, at)
    raise InputError(
        f"{name}:{number}: not UTF-8 text (found {found}); save it as UTF-8, or convert it with "
        "`iconv -f ITS_ENCODING -t UTF-8`"
    )
