"""An MLflow database in a file, such as the store's own, with its artifacts beside it."""

import contextlib
import os
import re
import sqlite3
import urllib.parse
from pathlib import Path

from simtune.store.store import Store
from simtune.tracking.logged import IDENTITY, local_folder

_ARTIFACTS = "mlflow-artifacts"
_OURS = "SELECT experiment_id FROM runs JOIN tags USING (run_uuid) WHERE key = :identity"


def database(store: Store) -> Path:
    return store.home / "mlflow.db"


def embedded_uri(store: Store) -> str:
    return database_uri(database(store))


def database_uri(file: Path) -> str:
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")


def database_file(uri: str) -> Path | None:
    found = re.fullmatch(r"sqlite(?:\+\w+)?:///(?!:memory:|file:)([^?]+)(\?.*)?", uri)
    return Path(urllib.parse.unquote(found[1])).resolve() if found else None


def artifact_root(folder: Path) -> str:
    return (folder / _ARTIFACTS).as_uri()


def create(file: Path, shared_with_ui: bool) -> None:
    """SQLite would let only the owner write, whatever the umask."""
    if not file.exists():
        file.touch()
    if shared_with_ui:
        # Otherwise a long read by the UI makes a writer time out.
        with contextlib.closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")


def relocate(file: Path, folder: Path) -> None:
    """MLflow keeps absolute paths, so point them at the artifacts in `folder` after a move."""
    with contextlib.closing(sqlite3.connect(file, timeout=20)) as connection, connection:
        for statement, values in relocations(connection, folder):
            connection.execute(statement, values)


def relocations(connection: sqlite3.Connection, folder: Path) -> list[tuple[str, tuple[str, str]]]:
    root, found = artifact_root(folder), []
    given = {"identity": IDENTITY, "root": root, "any": f"file:%/{_ARTIFACTS}"}
    for (number,) in connection.execute(
        f"SELECT experiment_id FROM experiments WHERE experiment_id IN ({_OURS}) "
        "AND artifact_location LIKE :any AND artifact_location != :root",
        given,
    ):
        change = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
        found.append((change, (root, number)))
    for run_id, old in connection.execute(
        f"SELECT run_uuid, artifact_uri FROM runs WHERE experiment_id IN ({_OURS}) "
        "AND artifact_uri LIKE :any || '/' || run_uuid || '/artifacts' "
        "AND artifact_uri != :root || '/' || run_uuid || '/artifacts'",
        given,
    ):
        new = f"{root}/{run_id}/artifacts"
        # Files that are at the old place alone have not moved.
        if _is_there(new) or not _is_there(old):
            found.append(("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (new, run_id)))
    return found


def _is_there(uri: str) -> bool:
    """Unlike Path's, this function takes a folder that may not be entered for a missing one."""
    return os.path.isdir(local_folder(uri) or "")  # noqa: PTH112
