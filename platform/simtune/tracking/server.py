"""Serve MLflow's UI on the store's database, to those who have the printed token.

MLflow's app runs in this process, behind the guard, so that no other port leads to it.
"""

import contextlib
import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import tempfile
import urllib.parse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from simtune.errors import InputError, StoreError
from simtune.store.store import Store
from simtune.tracking.database import database, database_uri, embedded_uri, relocate
from simtune.tracking.experiments import titles
from simtune.tracking.guard import Guard
from simtune.tracking.process import mlflow_environment
from simtune.tracking.views import VIEW_TAG, VIEWS

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment
    from starlette.types import ASGIApp

_HOST = "127.0.0.1"
_MOST_COMPARED = 200  # a link holds 40 characters for each run


def serve(store: Store, port: int) -> None:
    if not database(store).is_file():
        sync = ["simtune", "sync", "--home", store.address, "--uri", embedded_uri(store)]
        raise InputError(
            f"this machine has no MLflow database for {store.address}; run a sweep, or make one "
            f"with `{shlex.join(sync)}`"
        )
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"--port {port}: {os.strerror(error.errno or 0)}; choose another"
        ) from None
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        listener,
        tempfile.TemporaryDirectory(prefix="simtune-") as scratch,
    ):
        print("Starting MLflow...", flush=True)
        token, file = secrets.token_hex(24), _writable(database(store), Path(scratch))
        app, client = _open(store, file)
        print(_welcome(f"http://{_HOST}:{port}/?token={token}", store, client), flush=True)
        config = uvicorn.Config(
            Guard(app, token),
            lifespan="off",
            ws="none",
            log_level="error",
            timeout_graceful_shutdown=3,
        )
        uvicorn.Server(config).run([listener])


def _writable(file: Path, scratch: Path) -> Path:
    """SQLite writes even to read, so of a store that may only be read a copy is served."""
    if os.access(file, os.W_OK) and os.access(file.parent, os.W_OK):
        return file
    for each in (file, file.with_name(f"{file.name}-wal")):
        if each.exists():
            shutil.copyfile(each, scratch / each.name)
    return scratch / file.name


def _open(store: Store, file: Path) -> "tuple[ASGIApp, MlflowClient]":
    # The job runner takes a minute and gigabytes to start, and nothing here needs either of these.
    unused = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")
    os.environ.update(mlflow_environment() | dict.fromkeys(unused, "false"))
    # In ordinary use it logs errors, for features that its own pages probe for.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    warnings.simplefilter("ignore")
    from mlflow import MlflowClient
    from mlflow.server import constants

    uri = database_uri(file)
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: uri,
            constants.REGISTRY_STORE_URI_ENV_VAR: uri,
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
            constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
            constants.ARTIFACTS_DESTINATION_ENV_VAR: (store.home / "mlartifacts").as_uri(),
        }
    )
    from mlflow.server.fastapi_app import app

    try:
        client = MlflowClient(uri)
        relocate(file, store.home)
    except Exception as error:
        raise StoreError(
            f"MLflow cannot open {database(store)} ({error}); move that file away, and "
            "`simtune sync` builds it anew"
        ) from None
    return app, client


def _welcome(address: str, store: Store, client: "MlflowClient") -> str:
    from simtune.tracking.mirror import find_experiment

    lines = [f"MLflow is at {address} (Ctrl-C stops it)"]
    for name, mark in (title for sweep in store.sweep_names() for title in titles(sweep)):
        experiment = find_experiment(client, name, mark, adopt=True)
        if experiment and client.search_runs([experiment.experiment_id], max_results=1):
            lines.append(f"\n{name}")
            for label, link in _links(client, experiment).items():
                lines.append(f"  {label:15}{address}#/{link}&workflowType=machine_learning")
    return "\n".join(lines)


def _links(client: "MlflowClient", experiment: "Experiment") -> dict[str, str]:
    number = experiment.experiment_id
    links = {
        label: f"experiments/{number}/runs?viewStateShareKey={kind}"
        for kind, label in VIEWS.items()
        if VIEW_TAG + kind in experiment.tags
    }
    results = client.search_runs(
        [number],
        "tags.kind = 'result'",
        max_results=_MOST_COMPARED + 1,
        order_by=["tags.`mlflow.runName`"],
    )
    if 1 < len(results) <= _MOST_COMPARED:
        query = {"runs": [run.info.run_id for run in results], "experiments": [number]}
        texts = {key: json.dumps(value, separators=(",", ":")) for key, value in query.items()}
        links["Side by side"] = f"compare-runs?{urllib.parse.urlencode(texts)}"
    return links
