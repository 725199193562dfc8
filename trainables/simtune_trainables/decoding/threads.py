"""Borrow torch's thread count from a program that is not ours."""

import contextlib
import threading
from collections.abc import Iterator

import torch

_lock = threading.Lock()
_borrowed: list[int] = []
"""The program's own count, once for each block that is running."""


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Inside the block alone. One word is too little work to share, so more threads only spin."""
    with _lock:
        # A new Python thread starts with the count that was set last, which may be one of ours.
        own = [*_borrowed, torch.get_num_threads()][0]
        torch.set_num_threads(count)
        _borrowed.append(own)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_borrowed.pop())
