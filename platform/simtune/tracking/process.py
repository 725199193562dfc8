"""Start the process that writes to MLflow, so that no fault or delay of MLflow's reaches a run."""

import os
import subprocess
import sys
import threading

from simtune.credentials import public_address
from simtune.store.records import SweepRecord
from simtune.store.store import Store
from simtune.tracking.embedded import embedded_uri, note_in_step

PRIVATE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# By default MLflow retries for minutes on each call to a server that is not there.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
_MOST_WRITERS = 20


def mlflow_environment() -> dict[str, str]:
    """What the user has set stands."""
    return PRIVATE | _IMPATIENT | dict(os.environ)


def recorded_uri(store: Store, record: SweepRecord) -> str:
    """The MLflow that a sweep last used. The environment may have its address with a login."""
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    if given and public_address(given) == record.tracking:
        return given
    return record.tracking or embedded_uri(store)


def would_lend_login(store: Store, uri: str) -> bool:
    """Whether the environment's login would go to a server that the environment does not name."""
    has_one = any(os.environ.get(f"MLFLOW_TRACKING_{name}") for name in ("PASSWORD", "TOKEN"))
    return has_one and uri not in (embedded_uri(store), os.environ.get("MLFLOW_TRACKING_URI"))


class Tracker:
    """A writer that is killed is replaced."""

    def __init__(self, store: Store, name: str, uri: str | None) -> None:
        self._command = [sys.executable, "-P", "-m", "simtune.tracking.follow", store.address, name]
        # In the environment, since it may hold a password and arguments are public.
        self._uri = uri or embedded_uri(store)
        self._environment = mlflow_environment() | {"MLFLOW_TRACKING_URI": self._uri}
        self._store, self._name = store, name
        self._closing, self._lock, self._output = False, threading.Lock(), ""
        self._process = self._start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL if self._closing else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C must not stop it before it has closed the runs
        )

    def _watch(self) -> None:
        for replacements in reversed(range(_MOST_WRITERS)):
            assert self._process.stdout
            self._output = self._process.stdout.read()
            killed = self._process.wait() < 0
            with self._lock, self._process:
                if not (killed and replacements):
                    return
                self._process = self._start()

    def close(self) -> str | None:
        """Wait for MLflow to have the final record. Returns what went wrong, if anything did."""
        with self._lock:
            self._closing = True
            if self._process.stdin:
                self._process.stdin.close()
        self._watcher.join()
        if self._process.returncode == 0:
            if self._uri == embedded_uri(self._store):
                note_in_step(self._store, self._name)
            return None
        cause = self._output.strip().rpartition("\n")[2] or "its writer has crashed"
        return (
            f"MLflow is not up to date ({cause}). The store has every result, and `simtune sync` "
            "fills MLflow in."
        )
