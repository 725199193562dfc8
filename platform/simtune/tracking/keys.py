"""Users' names as MLflow takes them. Two names never become one."""

import re
from collections.abc import Container, Iterable
from typing import TypeVar

from simtune.store.files import digest

# MLflow allows a colon too, but here it marks what was changed. Keys must be tidy paths.
_REFUSED = re.compile(r"[^\w\-. ]|^\.(?=\.|$)|^$")
_MOST_KEY_BYTES = 250
T = TypeVar("T")


def shortened(text: str, most: int) -> str:
    """A checksum stands for the middle, since the end is what tells most runs and keys apart."""
    if len(text) <= most:
        return text
    mark, end = f":{digest(text)[:8]}:", most // 4
    return text[: most - end - len(mark)] + mark + text[-end:]


def legal_key(key: str) -> str:
    """A part with a character that MLflow refuses gets `_` for it, and then its checksum."""
    legal = "/".join(
        f"{_REFUSED.sub('_', part)}:{digest(part)[:8]}" if _REFUSED.search(part) else part
        for part in key.split("/")
    )
    # MLflow's file store makes it a file's name, where a character takes up to four bytes.
    fits = len(legal.encode()) <= _MOST_KEY_BYTES
    return legal if fits else shortened(legal, _MOST_KEY_BYTES // (1 if legal.isascii() else 4))


def keyed(items: Iterable[tuple[str, T]], taken: Container[str] = ()) -> dict[str, T]:
    """By legal keys. Of two things with one name, the first keeps it."""
    found: dict[str, T] = {}
    for name, value in items:
        while (key := legal_key(name)) in found or key in taken:
            name += "'"
        found[key] = value
    return found
