"""Serve MLflow's UI on the embedded database."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from typing import Any

from simtune.errors import InputError
from simtune.store.store import Store
from simtune.tracking.embedded import database, embedded_uri
from simtune.tracking.process import mlflow_environment
from simtune.tracking.views import VIEW_TAG, VIEWS

_HOST = "127.0.0.1"
_MOST_COMPARED = 200  # a link holds 40 characters for each run


def serve(store: Store, port: int) -> None:
    if not database(store).is_file():
        raise InputError(
            f"this machine has no MLflow database for {store.address}; run a sweep, or make one "
            f"with `simtune sync --uri {embedded_uri(store)}`"
        )
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, port))
        except OSError as error:
            raise InputError(f"--port {port}: {error.strerror}; choose another") from None
    address, log = f"http://{_HOST}:{port}", store.home / "mlflow-server.log"
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1", "--host", _HOST]
    command += ["--port", str(port), "--backend-store-uri", embedded_uri(store)]
    command += ["--artifacts-destination", str(store.home / "mlartifacts")]
    # The job runner takes a minute and gigabytes to start, and nothing here needs either of these.
    unused = ("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY")
    environment = mlflow_environment() | dict.fromkeys(unused, "false")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print("Starting MLflow...", flush=True)
    # The server imports from its working directory, and no code in a store may run.
    empty = tempfile.TemporaryDirectory(prefix="simtune-")
    with log.open("w") as file:
        server = subprocess.Popen(
            command, env=environment, cwd=empty.name, stdout=file, stderr=file, process_group=0
        )
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError):
                print(_welcome(address, store), flush=True)
                break
            time.sleep(0.5)
        server.wait()
        sys.exit(f"error: the MLflow server stopped; its log is {log}")
    except KeyboardInterrupt:
        pass
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()
        empty.cleanup()


def _welcome(address: str, store: Store) -> str:
    """Where to look. Raises OSError until the server answers."""
    lines = [f"MLflow is at {address} (Ctrl-C stops it)"]
    experiments = _ask(address, "experiments/search", {"max_results": 1000}).get("experiments", [])
    for experiment in experiments:
        if experiment["name"] in store.sweep_names():
            lines.append(f"\n{experiment['name']}")
            for label, link in _links(address, experiment).items():
                lines.append(f"  {label:15}{address}/#/{link}&workflowType=machine_learning")
    return "\n".join(lines)


def _links(address: str, experiment: dict[str, Any]) -> dict[str, str]:
    number, tags = experiment["experiment_id"], {tag["key"] for tag in experiment.get("tags", [])}
    links = {
        label: f"experiments/{number}/runs?viewStateShareKey={kind}"
        for kind, label in VIEWS.items()
        if VIEW_TAG + kind in tags
    }
    search: dict[str, Any] = {"experiment_ids": [number], "filter": "tags.kind = 'result'"}
    search |= {"order_by": ["tags.`mlflow.runName`"], "max_results": _MOST_COMPARED + 1}
    runs = [run["info"]["run_id"] for run in _ask(address, "runs/search", search).get("runs", [])]
    if 1 < len(runs) <= _MOST_COMPARED:
        query = {"runs": runs, "experiments": [number]}
        texts = {key: json.dumps(value, separators=(",", ":")) for key, value in query.items()}
        links["Side by side"] = f"compare-runs?{urllib.parse.urlencode(texts)}"
    return links


def _ask(address: str, path: str, question: dict[str, Any]) -> Any:
    request = urllib.request.Request(
        f"{address}/api/2.0/mlflow/{path}",
        json.dumps(question).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)
