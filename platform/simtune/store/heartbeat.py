"""One driver a sweep. This is advisory: a race can double work, but never corrupts a result."""

import contextlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from simtune.errors import Damaged, InputError, StoreError
from simtune.store.files import Record
from simtune.store.store import SweepFolder

_INTERVAL, _SILENCE = 1.0, 10.0
HEARTBEAT_FILE, _STOP_FILE = "heartbeat.json", "stop.json"


class Displaced(InputError):
    """Another driver has the sweep."""


class _Beat(Record):
    host: str
    pid: int
    time: float
    run: str = ""


class _StopRequest(Record):
    run: str
    """That of the driver which is meant, so that a request never stops a later one."""


def _read(folder: SweepFolder) -> _Beat | None:
    try:
        return folder.storage.read_record(folder.path / HEARTBEAT_FILE, _Beat)
    except Damaged:  # as a power cut leaves it; a driver that lives writes it anew
        return _Beat(host="an unknown machine", pid=0, time=0)


def has_heartbeat(folder: SweepFolder) -> bool:
    """Whether a driver is alive or was killed."""
    return _read(folder) is not None


def has_driver(folder: SweepFolder) -> bool:
    """Unless the last beat is recent by this machine's clock, this watches for a few seconds."""
    beat = _read(folder)
    if beat and abs(time.time() - beat.time) < _SILENCE:
        return True
    return _next_beat([folder], min(_SILENCE, 3 * _INTERVAL)) is not None


def stop_driver(folder: SweepFolder, seconds: float) -> bool:
    """Ask the driver to stop, and say whether it has gone within so many seconds."""
    if (asked := _read(folder)) is None:
        return True
    folder.storage.write_record(folder.path / _STOP_FILE, _StopRequest(run=asked.run))
    deadline = time.monotonic() + seconds
    while (found := _next_beat([folder], _SILENCE)) and found[1].run == asked.run:
        if time.monotonic() > deadline:
            return False
    return True


@contextlib.contextmanager
def sole_driver(
    folder: SweepFolder, on_stop: Callable[[], None] = lambda: None
) -> Iterator[Callable[[], None]]:
    """Gives a function that raises `Displaced` if another driver has taken over since.

    That happens to a driver that was suspended, or cut off from the store, and to one of two that
    start in the same instant. Another thread calls `on_stop` once `stop_driver` has asked for it.
    """
    wait_for_silence(folder)
    run, stop = secrets.token_hex(8), threading.Event()
    rivals: list[_Beat] = []
    lock, confirmed = threading.Lock(), time.time()

    def beat() -> None:
        own = _Beat(host=socket.gethostname(), pid=os.getpid(), time=time.time(), run=run)
        folder.storage.write_record(folder.path / HEARTBEAT_FILE, own, durable=False)

    def look() -> bool:
        nonlocal confirmed
        with lock:
            latest = _read(folder)
            # Only a rival that has come and gone, or a person, removes the file.
            if latest is None and time.time() - confirmed > _SILENCE:
                latest = _Beat(host="another machine or this one", pid=0, time=0)
            if latest and latest.run != run:
                rivals.append(latest)
            confirmed = time.time()
        return not rivals

    def keep_beating() -> None:
        while not (stop.wait(_INTERVAL) or rivals):
            with contextlib.suppress(OSError, StoreError):
                if look():
                    beat()
                request = folder.storage.read_record(folder.path / _STOP_FILE, _StopRequest)
                if request and request.run == run:
                    on_stop()

    def check() -> None:
        if rivals or (time.time() - confirmed > _SILENCE / 2 and not look()):
            raise Displaced(
                f"sweep {folder.path.name} was taken over by a run on {rivals[0].host}, so this "
                "one has stopped; `simtune status` shows how far it has come"
            )

    beat()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield check
    finally:
        stop.set()
        thread.join()
        with contextlib.suppress(OSError, StoreError):
            if look():
                folder.storage.remove(folder.path / HEARTBEAT_FILE)
                folder.storage.remove(folder.path / _STOP_FILE)


def wait_for_silence(*folders: SweepFolder) -> None:
    if found := _next_beat(folders, _SILENCE):
        folder, beat = found
        what = "a Tuner's trial" if folder.path.parent.name == "tuners" else "sweep {}"
        raise Displaced(
            f"{what.format(folder.path.name)} is already being run by process {beat.pid} on "
            f"{beat.host}; wait for it, or stop it"
        )


def _next_beat(folders: Sequence[SweepFolder], seconds: float) -> tuple[SweepFolder, _Beat] | None:
    """Watch for a change rather than compare times, since two machines' clocks can differ."""
    watched = {folder: beat for folder in folders if (beat := _read(folder))}
    deadline = time.monotonic() + seconds
    while watched and time.monotonic() < deadline:
        time.sleep(_INTERVAL / 4)
        for folder, first in list(watched.items()):
            if (latest := _read(folder)) is None:
                del watched[folder]
            elif latest != first:
                return folder, latest
    return None
