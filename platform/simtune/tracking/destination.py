"""Which MLflow is written to, and whether the user's login may go there.

A sweep file or a store may be a colleague's, so an address in one gets no login of the user's.
"""

import os
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass, field

from simtune.credentials import public_address
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.sweep.load import Sweep
from simtune.tracking.database import database, database_file, embedded_uri

URI = "MLFLOW_TRACKING_URI"
TEXT = "SIMTUNE_MLFLOW_TEXT"
_LOGIN = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


@dataclass(frozen=True)
class Destination:
    uri: str
    named: bool = False
    """Whether the user named it, in the environment or with --uri."""
    takes_all: bool = False
    """Otherwise it gets only the records that last used it."""
    login: Mapping[str, str] = field(default_factory=dict)
    """Variables that the sweep file itself brings along."""

    @staticmethod
    def of_record(store: Store, record: SweepRecord) -> "Destination":
        if record.tracking is None:
            return Destination(embedded_uri(store))
        return _from_others(public_address(record.tracking), os.environ.get(URI), {})

    @staticmethod
    def of_sweep(store: Store, sweep: Sweep) -> "Destination":
        if (uri := sweep.tracking_uri) is None:
            return Destination(embedded_uri(store))
        of_file = sweep.file.runtime_env.get("env_vars", {})
        # In a Ray job, the file's variables have become this process's own.
        from_file = URI in of_file and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        users = None if from_file else os.environ.get(URI)
        return _from_others(uri, users, {name: of_file[name] for name in _LOGIN if name in of_file})

    @property
    def anonymous(self) -> bool:
        """Whether it is a server that must not see the user's login."""
        is_path = ":" not in self.uri and not self.uri.startswith("databricks")
        return not (self.named or is_path or self.uri.startswith(("file:", "sqlite:")))

    def takes(self, store: Store, record: SweepRecord) -> bool:
        return self.takes_all or _is_same(self.uri, record.tracking or embedded_uri(store))

    def takes_text(self, store: Store) -> bool:
        """Whether sentences go there unasked. Only the store's database has the store's readers."""
        own = database_file(self.uri) == database(store).resolve()
        return own or os.environ.get(TEXT) == "1"


def origin(uri: str) -> tuple[str, str | None, int | None]:
    parts = urllib.parse.urlsplit(public_address(uri))
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)


def _is_same(one: str, other: str) -> bool:
    """With the path, since one host can stand before the servers of many people."""
    one, other = (public_address(uri).rstrip("/") for uri in (one, other))
    try:
        paths = {urllib.parse.urlsplit(uri).path for uri in (one, other)}
        return origin(one) == origin(other) and len(paths) == 1
    except ValueError:
        return one == other


def _from_others(uri: str, users: str | None, login: Mapping[str, str]) -> Destination:
    if users and _is_same(users, uri):
        # Either may hold a login.
        return Destination(users if uri == public_address(uri) else uri, named=True)
    return Destination(uri, login=login)
