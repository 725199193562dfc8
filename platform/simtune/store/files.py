"""Checksums, records, and files that are either whole or absent."""

import contextlib
import functools
import hashlib
import json
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict

_LONGEST_TICK_NS = 2 * 10**9


class Record(BaseModel):
    """Base of all that the store keeps as JSON."""

    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)
    remedy: ClassVar[str] = "restore it from a backup, or delete it"
    """What to do about one that is damaged."""
    sealed: ClassVar[bool] = False
    """Whether it carries a checksum, since a changed digit would change results in silence."""


class FileRecord(Record):
    sha256: str
    size: int


R = TypeVar("R", bound=Record)


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(value: Any) -> str:
    """A hash of canonical JSON, in which the order of keys and 1 against 1.0 do not matter."""
    text = json.dumps(_canonical(value), sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def file_version(path: Path) -> tuple[int, ...]:
    """Changes with every write. No program can set the time of a change back, as it can mtime."""
    status = path.stat()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def checksum(path: Path) -> str:
    version = file_version(path)
    # File times move in ticks, so a file that has just changed may do so again unseen.
    settled = abs(time.time_ns() - version[0]) > _LONGEST_TICK_NS
    return (_checksum if settled else _checksum.__wrapped__)(path, version)


@functools.lru_cache(maxsize=4096)
def _checksum(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_files(folder: Path) -> dict[str, FileRecord]:
    return {
        path.relative_to(folder).as_posix(): FileRecord(
            sha256=checksum(path), size=path.stat().st_size
        )
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
