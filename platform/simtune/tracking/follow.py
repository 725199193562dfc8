"""The writer process: mirror one sweep into MLflow until standard input closes.

It closes when the driver ends, in whatever way, so even a killed driver leaves no run open.
"""

import contextlib
import os
import sqlite3
import sys
import threading

from filelock import FileLock
from mlflow import MlflowClient

from simtune.credentials import redact
from simtune.store.store import Store
from simtune.tracking.attachments import attachments
from simtune.tracking.embedded import database, embedded_uri
from simtune.tracking.layout import planned_runs
from simtune.tracking.mirror import Mirror
from simtune.tracking.views import view_tags

_SECONDS_BETWEEN_UPDATES = 3.0


def _connect(store: Store, name: str) -> Mirror:
    uri = os.environ["MLFLOW_TRACKING_URI"]
    artifacts = None if uri.startswith("http") else (store.home / "mlflow-artifacts").as_uri()
    # Two processes that create MLflow's tables at once both crash.
    with FileLock(store.home / "mlflow.lock"):
        if uri == embedded_uri(store):
            # Otherwise a long read by the UI makes this writer time out.
            with contextlib.closing(sqlite3.connect(database(store))) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
        return Mirror(MlflowClient(uri), store, name, artifacts)


def follow(store: Store, name: str) -> str | None:
    """Returns the error of the last update, if it had one."""
    driver_gone = threading.Event()

    def wait_for_driver() -> None:
        sys.stdin.read()
        driver_gone.set()

    threading.Thread(target=wait_for_driver, daemon=True).start()
    mirror = None
    store.sweep(name).path.mkdir(parents=True, exist_ok=True)
    with FileLock(store.sweep(name).path / "mlflow.lock"):
        while True:
            last, problem = driver_gone.is_set(), None
            try:
                record = store.read_sweep(name)
                mirror = mirror or _connect(store, name)
                complete = last and record.state in ("done", "failed")
                mirror.update(planned_runs(record, driver_alive=not last), complete)
                mirror.set_tags(view_tags(record))
                mirror.attach("sweep", *attachments(store.sweep(name)))
            except Exception as error:
                mirror, problem = None, f"{type(error).__name__}: {error}"
            if last:
                return problem
            driver_gone.wait(_SECONDS_BETWEEN_UPDATES)


if __name__ == "__main__":
    if failure := follow(Store(sys.argv[1]), sys.argv[2]):
        print(redact(" ".join(failure.split()))[:300])
        sys.exit(1)
