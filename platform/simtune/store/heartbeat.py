"""One driver a sweep. This is advisory: a race can double work, but never corrupts a result."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from simtune.errors import InputError
from simtune.store.files import Record, read_record, write_record
from simtune.store.store import SweepFolder

_INTERVAL, _SILENCE = 1.0, 10.0


class _Beat(Record):
    host: str
    pid: int
    time: float


def _file(folder: SweepFolder) -> Path:
    return folder.path / "heartbeat.json"


def has_driver(folder: SweepFolder) -> bool:
    beat = read_record(_file(folder), _Beat)
    return beat is not None and time.time() - beat.time < _SILENCE


@contextlib.contextmanager
def sole_driver(folder: SweepFolder) -> Iterator[None]:
    _wait_for_silence(folder)
    stop = threading.Event()

    def beat() -> None:
        write_record(
            _file(folder), _Beat(host=socket.gethostname(), pid=os.getpid(), time=time.time())
        )

    def keep_beating() -> None:
        while not stop.wait(_INTERVAL):
            with contextlib.suppress(OSError):
                beat()

    beat()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        _file(folder).unlink(missing_ok=True)


def _wait_for_silence(folder: SweepFolder) -> None:
    """Watch for a change rather than compare times, since two machines' clocks can differ."""
    first = read_record(_file(folder), _Beat)
    deadline = time.monotonic() + _SILENCE
    while first and time.monotonic() < deadline:
        time.sleep(_INTERVAL / 4)
        latest = read_record(_file(folder), _Beat)
        if latest is None:
            return
        if latest != first:
            raise InputError(
                f"sweep {folder.path.name} is already being run by process {latest.pid} on "
                f"{latest.host}; wait for it, or stop it"
            )
