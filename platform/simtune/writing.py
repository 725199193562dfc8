"""How commands write: whole or not at all, and in place of nothing but simtune's own files.

Each function checks its target and gives a hidden draft to fill, which takes the target's place
only if the block ends well. Slow work belongs inside the block, so that a refusal comes first.
"""

import contextlib
import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from simtune.errors import InputError

LISTING = ".simtune-files.json"
"""The checksums of what `updating_folder` last put into a folder."""
_DRAFT = ".simtune-draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def marked(pattern: str) -> Callable[[Path], bool]:
    """Tells simtune's own file by a regular expression that matches in its first 16 kB."""

    def ours(path: Path) -> bool:
        with path.open(encoding="utf-8", errors="replace") as file:
            return re.search(pattern, file.read(16_384)) is not None

    return ours


@contextlib.contextmanager
def writing_file(
    path: Path, ours: Callable[[Path], bool] | None = None, *, private: bool = False
) -> Iterator[Path]:
    """Replaces only an empty file or one that `ours` accepts, and keeps that file's mode."""
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    target = path.resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"cannot write {path}; name a file in a folder that exists")

    def check() -> None:
        if target.exists() and target.stat().st_size and not (ours and ours(target)):
            raise _in_the_way(path)

    check()
    with _drafts(target.parent, path) as drafts:
        draft = drafts / target.name
        draft.touch()
        mode = 0o600 if private else _mode(target if target.exists() else draft)
        draft.chmod(mode | stat.S_IWUSR)
        yield draft
        _settle(draft, mode)
        check()
        draft.replace(target)


@contextlib.contextmanager
def writing_folder(path: Path) -> Iterator[Path]:
    """Fills a new or empty folder."""

    def nothing(folder: Path) -> list[Path]:
        if any(not each.name.startswith(_DRAFT) for each in folder.iterdir()):
            raise InputError(f"{path} is not empty; name a new folder")
        return []

    if path.is_dir():
        nothing(path)
    with _folder(path, nothing) as draft:
        yield draft


@contextlib.contextmanager
def updating_folder(
    path: Path, unlisted: Callable[[Path], Iterable[Path]] = lambda folder: ()
) -> Iterator[Path]:
    """Replaces all that was last written to a folder, and leaves the user's files in it alone.

    A file that was edited since is the user's. `unlisted` finds simtune's files in a folder that
    has no listing.
    """

    def earlier(folder: Path) -> list[Path]:
        if not (folder / LISTING).exists():
            return list(unlisted(folder))
        try:
            listed = dict(json.loads((folder / LISTING).read_bytes()))
        except (TypeError, ValueError):
            raise InputError(f"{path / LISTING} is damaged; remove it") from None
        files = {folder / name: sha for name, sha in listed.items() if _stays_inside(Path(name))}
        own = [file for file, sha in files.items() if file.is_file() and _checksum(file) == sha]
        return [*own, folder / LISTING]

    with _folder(path, earlier) as draft:
        yield draft
        listed = {file.relative_to(draft).as_posix(): _checksum(file) for file in _files(draft)}
        (draft / LISTING).write_text(json.dumps(listed, indent=2), encoding="utf-8")


@contextlib.contextmanager
def _folder(path: Path, earlier: Callable[[Path], list[Path]]) -> Iterator[Path]:
    target = path.resolve()
    nearest = next(each for each in (target, *target.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write {path}, since {nearest} is a file; name a folder")
    with _drafts(nearest, path) as drafts:
        draft = drafts / "new"
        draft.mkdir()
        mode = _mode(draft)
        yield draft
        draft.chmod(mode)
        for each in draft.rglob("*"):
            _settle(each, mode if each.is_dir() else mode & 0o666)
        if target.exists():
            _exchange(path, earlier(path), draft, drafts / "old")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(target)


def _exchange(folder: Path, earlier: list[Path], draft: Path, aside: Path) -> None:
    """The old files leave before the new ones come, so that not even a kill mixes the two."""
    aside.mkdir()
    with contextlib.ExitStack() as undo:
        for number, file in enumerate(earlier):
            undo.callback(file.rename(aside / str(number)).rename, file)
        places = {file: folder / file.relative_to(draft) for file in _files(draft)}
        for place in places.values():
            if os.path.lexists(place):
                raise _in_the_way(place)
        for file, place in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(file.rename(place).unlink)
        undo.pop_all()


@contextlib.contextmanager
def _drafts(parent: Path, shown: Path) -> Iterator[Path]:
    """A folder on the target's file system. `tempfile` would not follow the umask."""
    drafts = parent / f"{_DRAFT}{secrets.token_hex(6)}"
    try:
        drafts.mkdir()
        yield drafts
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(error.errno, error.strerror, str(shown)) from None
        if not drafts.exists():
            raise InputError(f"cannot write {shown} ({error.strerror}); name another") from None
        raise
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def _settle(path: Path, mode: int) -> None:
    """Copies bring their source's mode, and some libraries write for the owner alone."""
    path.chmod(mode)
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is there, and may hold work of yours; remove it, or write to another place"
    )


def _files(folder: Path) -> list[Path]:
    """The listing first: a file that is in place before it would count as the user's."""
    files = (each for each in folder.rglob("*") if each.is_file())
    return sorted(files, key=lambda file: (file.name != LISTING, file))


def _stays_inside(name: Path) -> bool:
    return not name.is_absolute() and ".." not in name.parts


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
