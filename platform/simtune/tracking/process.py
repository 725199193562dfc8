"""Start the process that writes to MLflow, so that no fault or delay of MLflow's reaches a run."""

import contextlib
import fnmatch
import json
import os
import site
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from simtune.store.store import Store
from simtune.tracking.destination import TEXT, URI, Destination

PRIVATE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_DEFAULTS = PRIVATE | {
    # By default MLflow retries for minutes on each call to a server that is not there.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
_HARMLESS = (
    *_DEFAULTS,
    TEXT,
    *("PATH", "PYTHON*", "LD_LIBRARY_PATH", "DYLD_*", "LANG", "LC_*", "TZ", "TMPDIR", "USER"),
    *("*_proxy", "*_PROXY", "SSL_CERT_*", "*_CA_BUNDLE", "MLFLOW_HTTP_*", "MLFLOW_WORKSPACE"),
    *("MLFLOW_TRACKING_INSECURE_TLS", "MLFLOW_TRACKING_SERVER_CERT_PATH"),
)
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_MOST_WRITERS = 20


def mlflow_environment() -> dict[str, str]:
    """What the user has set stands."""
    return _DEFAULTS | dict(os.environ)


def _environment(store: Store, destination: Destination) -> dict[str, str]:
    """MLflow's client finds logins in many variables and files, and its plug-ins in more.

    So a writer that must send none has no home, and only variables that are known to hold none.
    """
    variables = mlflow_environment()
    if destination.anonymous:
        variables = _matching(variables, *_HARMLESS) | _for_bucket(store) | dict(destination.login)
        variables |= dict.fromkeys(("HOME", "PGPASSFILE"), os.devnull)
        variables["PYTHONUSERBASE"] = site.getuserbase()
    # Not an argument, since it may hold a password and arguments are public.
    return variables | {URI: destination.uri} | _ONE_THREAD


def _matching(variables: Mapping[str, str], *patterns: str) -> dict[str, str]:
    return {name: variables[name] for p in patterns for name in fnmatch.filter(variables, p)}


def _for_bucket(store: Store) -> dict[str, str]:
    """What reading a store on S3 takes. MLflow signs no request with it unless it is told to."""
    if store.address == str(store.home):
        return {}
    return {
        "SIMTUNE_CACHE": str(store.home.parent),
        "AWS_CONFIG_FILE": os.path.expanduser("~/.aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": os.path.expanduser("~/.aws/credentials"),
    } | _matching(os.environ, "AWS_*")


class Tracker:
    """A writer that is killed is replaced. One that does not `follow` a driver writes once."""

    def __init__(
        self, store: Store, names: Sequence[str], destination: Destination, follow: bool = False
    ) -> None:
        self._command = [sys.executable, "-P", "-m", "simtune.tracking.follow", store.address]
        self._command += ["all" if destination.takes_all else "own", *names]
        self._environment = _environment(store, destination)
        self._names, self._destination = names, destination
        self._closing, self._lock, self._output = not follow, threading.Lock(), ""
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
            errors="replace",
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

    def hurry(self) -> None:
        """Ask for an update now, without waiting for it."""
        with self._lock, contextlib.suppress(OSError, ValueError):  # the writer may have died
            if self._process.stdin:
                os.write(self._process.stdin.fileno(), b"\n")

    def close(self) -> dict[str, str]:
        """Wait for MLflow to have the final records. Returns what went wrong, for each sweep."""
        with self._lock:
            self._closing = True
            if self._process.stdin:
                self._process.stdin.close()
        self._watcher.join()
        causes = dict.fromkeys(self._names, "its writer has crashed")
        if self._process.returncode == 0:
            causes = json.loads(self._output.splitlines()[-1])
        remedy = (
            "The store has every result, and `simtune sync` fills MLflow in; with --uri it fills "
            "in another MLflow."
        )
        if self._destination.anonymous:
            remedy += f" Your login is sent to this server only if you set {URI} to its address."
        return {name: f"MLflow is not up to date ({why}). {remedy}" for name, why in causes.items()}
