"""Serve MLflow's UI on the store's database, to those who have the printed token.

MLflow's app runs in this process, behind the guard, so that no other port leads to it.
"""

import contextlib
import html
import os
import secrets
import shlex
import shutil
import signal
import socket
import tempfile
import warnings
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from simtune.errors import InputError, StoreError
from simtune.store.store import Store
from simtune.tracking.database import database, database_uri, embedded_uri, relocate
from simtune.tracking.guard import Guard
from simtune.tracking.process import mlflow_environment

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from starlette.types import ASGIApp

_HOST = "127.0.0.1"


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
        from simtune.tracking.welcome import first_page, sweep_links, welcome

        links = sweep_links(store, client)
        _add_script(first_page(links))
        print(welcome(f"http://{_HOST}:{port}/?token={token}", links), flush=True)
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


def _add_script(start: str) -> None:
    """`start` is where an address without a `#` leads."""
    from mlflow.server import app

    script = resources.files(__package__).joinpath("page.js").read_text("utf-8")
    page = Path(app.static_folder or "", "index.html").read_text("utf-8")
    added = f'<script data-start="{html.escape(f"#/{start}")}">{script}</script></head>'
    app.view_functions["serve"] = lambda: page.replace("</head>", added, 1)
