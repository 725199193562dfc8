"""A store that only a cluster reaches, as far as it has been copied to this machine's cache."""

import urllib.parse
from pathlib import Path
from typing import NamedTuple

from simtune.errors import InputError
from simtune.store.files import digest
from simtune.store.storage import Storage, cache_folder

_SCHEME = "ray+"


class ClusterHome(NamedTuple):
    dashboard: str
    home: str | None
    """As the cluster's head names it. None for the head's default."""

    def __str__(self) -> str:
        """What stands for it wherever a home is given."""
        return f"{_SCHEME}{self.dashboard}#{urllib.parse.quote(self.home or '')}"

    @staticmethod
    def of(home: str | None) -> "ClusterHome | None":
        if not (home and home.startswith(_SCHEME)):
            return None
        dashboard, _, there = home.removeprefix(_SCHEME).rpartition("#")
        return ClusterHome(dashboard, urllib.parse.unquote(there) or None)


class Mirror(Storage):
    def __init__(self, cluster: ClusterHome) -> None:
        folder = cache_folder(f"cluster-{digest(cluster)[:16]}")
        super().__init__(folder, f"the store of the cluster at {cluster.dashboard}")

    def write(self, path: Path, content: bytes, durable: bool = False) -> None:
        raise InputError(f"{self.address} can only be read from here")
