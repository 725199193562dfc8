"""How `gc` and runs keep out of each other's way, in a folder and on S3 alike.

`gc` first announces what it will remove, and then makes sure that no run is alive. A run first
starts its heartbeat, and then reads the announcements and uses nothing that they list. So one of
the two always sees the other, however long either is held up.
"""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from simtune.store.files import Record
from simtune.store.store import Store


class Removal(Record):
    removed: set[str] = Field(default_factory=set)
    """Attempts that go whole."""
    emptied: set[str] = Field(default_factory=set)
    """Attempts that keep their records and scores, and lose their files."""


def being_removed(store: Store) -> Removal:
    """All that is announced, also by a `gc` that was killed part of the way."""
    found = Removal()
    for _, removal in _announcements(store):
        found.removed |= removal.removed
        found.emptied |= removal.emptied
    return found


@contextlib.contextmanager
def announced(store: Store, removal: Removal) -> Iterator[None]:
    path = store.home / "removals" / f"{secrets.token_hex(8)}.json"
    store.storage.write_record(path, removal)
    try:
        yield
    finally:
        store.storage.remove(path)
    for path, left in _announcements(store):
        folders = [store.attempt(ref).folder for ref in left.removed]
        folders += [store.attempt(ref).out for ref in left.emptied]
        if not any(map(store.storage.sizes, folders)):
            store.storage.remove(path)


def _announcements(store: Store) -> Iterator[tuple[Path, Removal]]:
    for path in store.storage.glob(store.home, "removals/*.json"):
        if removal := store.storage.read_record(path, Removal):
            yield path, removal
