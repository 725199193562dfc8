"""Bytes that the stages of a run would all compute alike, in `Workspace.cache`.

Nothing rests on an entry: one that is absent, half written or damaged is computed again.
"""

import contextlib
import shutil
import zlib
from pathlib import Path

MOST_BYTES, MOST_OF_FREE_DISK = 2**31, 0.1
_BLOCK = 2**12


class Cache:
    """Many processes may use one folder at once, and be killed at any point."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.full = False

    def read(self, key: str) -> bytes | None:
        try:
            stored = (self._folder / key).read_bytes()
        except OSError:
            return None
        content = stored[4:]
        return content if content and stored[:4] == _checksum(content) else None

    def write(self, key: str, content: bytes) -> None:
        """The first entries stay. Trials go through them in order, so evicting would hit none."""
        if self.full:
            return
        entry, stored = self._folder / key, _checksum(content) + content
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError), entry.open("xb") as file:
                self.full = not self._reserve(len(stored))
                file.write(b"" if self.full else stored)
        except OSError:
            self.full = True
        if self.full:
            with contextlib.suppress(OSError):
                entry.unlink()

    def _reserve(self, size: int) -> bool:
        """The tally has a byte for each block. Appending to a file needs no lock."""
        with (self._folder / "tally").open("ab", buffering=0) as tally:
            tally.write(bytes(-(-size // _BLOCK)))
            taken = tally.tell() * _BLOCK
        return taken <= min(MOST_BYTES, MOST_OF_FREE_DISK * shutil.disk_usage(self._folder).free)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
