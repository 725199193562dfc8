"""Start the process that writes to MLflow, so that no fault or delay of MLflow's reaches a run."""

import os
import subprocess
import sys
from pathlib import Path

from simtune.store.store import Store

PRIVATE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# By default MLflow retries for minutes on each call to a server that is not there.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


def database(store: Store) -> Path:
    return store.home / "mlflow.db"


def embedded_uri(store: Store) -> str:
    return f"sqlite:///{database(store)}"


def mlflow_environment() -> dict[str, str]:
    """What the user has set stands."""
    return PRIVATE | _IMPATIENT | dict(os.environ)


class Tracker:
    def __init__(self, store: Store, name: str, uri: str | None) -> None:
        environment = mlflow_environment()
        # In the environment, since it may hold a password and arguments are public.
        environment["MLFLOW_TRACKING_URI"] = (
            uri or os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri(store)
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "simtune.tracking.follow", str(store.home), name],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C must not stop it before it has closed the runs
        )

    def close(self) -> str | None:
        """Wait for MLflow to have the final record. Returns what went wrong, if anything did."""
        output, _ = self._process.communicate()
        if self._process.returncode == 0:
            return None
        cause = output.strip().splitlines()[-1] if output.strip() else "its writer was killed"
        return (
            f"MLflow is not up to date ({cause}). The store has every result, and running the "
            "sweep again fills MLflow in."
        )
