"""The MLflow database in the home, and whether it is known to be in step with a sweep.

Opening it takes seconds, which a run with nothing new to record can save.
"""

import contextlib
from pathlib import Path

from simtune.store.files import digest
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.tracking.attachments import attachments
from simtune.tracking.layout import planned_runs
from simtune.tracking.views import view_tags


def database(store: Store) -> Path:
    return store.home / "mlflow.db"


def embedded_uri(store: Store) -> str:
    return f"sqlite:///{database(store)}"


def note_in_step(store: Store, name: str) -> None:
    """Call this once a writer has sent everything, and has closed the database."""
    with contextlib.suppress(OSError):
        _note(store, name).write_text(_state(store, store.read_sweep(name)))


def is_in_step(store: Store, record: SweepRecord) -> bool:
    """False after any write to the database, such as deleting a run in the UI."""
    note = _note(store, record.name)
    return note.is_file() and note.read_text() == _state(store, record)


def _note(store: Store, name: str) -> Path:
    return store.sweep(name).path / "mlflow.sent"


def _state(store: Store, record: SweepRecord) -> str:
    files = [path for path in store.home.glob("mlflow.db*") if not path.name.endswith("-shm")]
    written = {path.name: (path.stat().st_mtime_ns, path.stat().st_size) for path in files}
    attached = {name: f.sha256 for name, f in attachments(store.sweep(record.name))[1].items()}
    runs = [repr(run) for run in planned_runs(record, driver_alive=False)]
    return digest([written, attached, runs, view_tags(record)])
