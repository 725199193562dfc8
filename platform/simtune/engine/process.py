"""Change this process's variables and signals for a while, as starting Ray needs."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Mapping

HANG_UP = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []
"""The signal of a closing terminal, which Windows lacks."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, *HANG_UP)


@contextlib.contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Put off a first signal to stop, since a Ray stopped half-started leaves agents behind.

    This also undoes Ray's own SIGTERM handler, which exits with the signal's number.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    held: list[int] = []

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        held.append(number)
        restore()

    for number, handler in before.items():
        if handler is not signal.SIG_IGN:
            signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
        if held:
            signal.raise_signal(held[0])
