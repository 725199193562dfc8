"""Where a store's bytes are: in a folder, or in a bucket with a cache on each machine.

Either way a place in the store is named by a local path under `home`.
"""

import contextlib
import fnmatch
import os
import shutil
import stat
import zlib
from collections.abc import Mapping
from pathlib import Path

from pydantic_core import from_json

from simtune.errors import Damaged, InputError
from simtune.store.files import FileRecord, R, Record, checksum, describe_files, whole_file
from simtune.store.formats import FORMAT, upgrade


def cache_folder(name: str) -> Path:
    """For copies from a store elsewhere. Private, unless SIMTUNE_CACHE was made beforehand."""
    given = os.environ.get("SIMTUNE_CACHE")
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "simtune")
    root = Path(os.path.expanduser(given or default)).resolve()
    with contextlib.suppress(OSError):  # reading records takes no cache
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / name).mkdir(0o777 if given else 0o700, exist_ok=True)
    return root / name


class Storage:
    """A folder, which the machines of a cluster may share."""

    def __init__(self, home: Path, address: str | None = None) -> None:
        self.home, self.address = home, address or str(home)

    def locate(self, path: Path) -> str:
        """Where a person finds it."""
        return str(path)

    def read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: Path, content: bytes, durable: bool = False) -> None:
        """Readers see all of it or none. If `durable`, they do so even after a power cut."""
        with whole_file(path) as partial:
            partial.write_bytes(content)
            if durable:
                self.publish(partial)

    def children(self, folder: Path) -> list[Path]:
        try:
            return list(folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def size(self, path: Path) -> int | None:
        return path.stat().st_size if path.is_file() else None

    def sizes(self, folder: Path) -> dict[str, int]:
        """Of all files below a folder, by their relative names."""
        found = {path.relative_to(folder).as_posix(): self.size(path) for path in folder.rglob("*")}
        return {name: size for name, size in found.items() if size is not None}

    def remove(self, path: Path) -> None:
        """A file, or a folder with all that is in it."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def put(self, source: Path, path: Path) -> None:
        """Copy a file from elsewhere into the store."""
        with whole_file(path) as partial:
            shutil.copyfile(source, partial)

    def publish(self, path: Path) -> None:
        """Make a file that was written at its local path outlive this machine."""
        with path.open("rb") as file:
            os.fsync(file.fileno())

    def update(self, path: Path) -> None:
        """Let other machines see a local file that is still growing."""

    def fetch(self, path: Path, sha256: str) -> bool:
        """Have a file at its local path, and say whether it has this checksum."""
        return path.is_file() and checksum(path) == sha256

    def uncache(self, path: Path) -> None:
        """Drop this machine's copy, if it is only a copy."""

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Parts without a `*` are not checked, so the last part must have one."""
        found = [folder]
        for part in pattern.split("/"):
            if "*" in part:
                below = (child for path in found for child in self.children(path))
                found = [path for path in below if fnmatch.fnmatchcase(path.name, part)]
            else:
                found = [path / part for path in found]
        return found

    def read_record(self, path: Path, kind: type[R]) -> R | None:
        """In the current format, or None if it was never written.

        A bucket's can look cut short just as it is replaced, so a fault must show twice alike.
        """
        faulty = None
        while (content := self.read(path)) is not None:
            if content == faulty:
                raise Damaged(f"{self.locate(path)} is damaged; {kind.remedy}")
            with contextlib.suppress(ValueError, LookupError, TypeError):
                return self._decode(path, content, kind)
            faulty = content
        return None

    def _decode(self, path: Path, content: bytes, kind: type[R]) -> R:
        fields = {**from_json(content)}
        written_in = fields.setdefault("format", 1)
        if written_in > FORMAT:
            raise InputError(
                f"{self.locate(path)} has store format {written_in}, and this simtune reads up to "
                f"{FORMAT}; upgrade simtune, or use another --home"
            )
        if "crc" in fields and fields["crc"] != zlib.crc32(content.split(b",", 2)[2]):
            raise ValueError("it was altered")
        return kind.model_validate(upgrade(path, fields, written_in))

    def write_record(self, path: Path, record: Record, durable: bool = True) -> None:
        body = record.model_dump_json().encode().removeprefix(b"{")
        seal = f'"crc":{zlib.crc32(body)},' if record.sealed else ""
        self.write(path, f'{{"format":{FORMAT},{seal}'.encode() + body, durable)

    def publish_files(self, folder: Path) -> dict[str, FileRecord]:
        """What a stage has written. It gets the folder's mode, which some libraries ignore."""
        mode = stat.S_IMODE(folder.stat().st_mode)
        for path in folder.rglob("*"):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                wanted = mode
            elif stat.S_ISREG(status.st_mode) and status.st_nlink == 1:  # no link to a user's file
                wanted = mode & 0o666
            else:
                continue
            with contextlib.suppress(PermissionError):  # some mounts have no modes
                path.chmod(wanted)
        files = describe_files(folder)
        for name in files:
            self.publish(folder / name)
        return files

    def has_files(self, folder: Path, files: Mapping[str, FileRecord]) -> bool:
        """By their sizes alone, which reads and fetches none of them."""
        sizes = self.sizes(folder) if files else {}
        return all(sizes.get(name) == file.size for name, file in files.items())

    def fetch_files(self, folder: Path, files: Mapping[str, FileRecord]) -> bool:
        """Have them at their local paths, and say whether all are as recorded."""
        return all(self.fetch(folder / name, file.sha256) for name, file in files.items())
