"""The errors that simtune explains instead of showing a traceback."""

import difflib
import errno
import linecache
import os
import socket
from collections.abc import Collection, Iterable
from pathlib import PurePath
from types import TracebackType


class InputError(Exception):
    """Something the user gave is wrong. The message says where, what, and how to mend it."""


class StoreError(Exception):
    """The store cannot be reached, or its disk is full. What it holds is unharmed."""

    @staticmethod
    def disk_full(home: str) -> "StoreError":
        return StoreError(
            f"a disk was full as {socket.gethostname()} wrote for the store {home}; make room, as "
            "with `simtune gc`, and run the sweep again: nothing finished is lost"
        )


class Damaged(StoreError):
    """A record is there and cannot be read. It must never pass for one that was not written."""


class StageError(Exception):
    """A stage has failed in a way that the command cannot go on from.

    If it was built in this process, the cause is its exception, which a debugger gets.
    """


class Diverged(Exception):
    """A training's numbers stopped being finite. It would do so again, so it is not retried."""


def is_disk_full(error: BaseException) -> bool:
    """By its text, since libraries that write through Rust or C++ raise no `OSError`."""
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def frames_in(modules: Collection[str], error: BaseException) -> list[TracebackType]:
    """The entries of its traceback that ran these modules' code, the outermost first."""
    found, entry = [], error.__traceback__
    while entry:
        found += [entry] if entry.tb_frame.f_globals.get("__name__") in modules else []
        entry = entry.tb_next
    return found


def place_in(modules: Collection[str], error: BaseException) -> str | None:
    """The last line of these modules that was run. A worker has its copy of them in any folder."""
    if not (entries := frames_in(modules, error)):
        return None
    frame, line = entries[-1].tb_frame, entries[-1].tb_lineno
    file = PurePath(frame.f_code.co_filename)
    depth = frame.f_globals["__name__"].count(".") + 1 + (file.stem == "__init__")
    text = linecache.getline(str(file), line).strip()
    return f"{'/'.join(file.parts[-depth:])}, line {line}: {text}"


def suggest(word: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(names)}" if names else "remove it"
