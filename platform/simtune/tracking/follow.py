"""The writer process: mirror sweeps into one MLflow until standard input closes.

It closes when the driver ends, in whatever way, so even a killed driver leaves no run open.
The last line of output is JSON, with the error of each sweep that had one.
"""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from simtune.credentials import redact
from simtune.store.store import Store
from simtune.tracking import database
from simtune.tracking.destination import URI, Destination
from simtune.tracking.experiments import Experiment, planned_experiments
from simtune.tracking.logged import local_folder
from simtune.tracking.mirror import Mirror, describe

_SECONDS_BETWEEN_UPDATES = 3.0


def _lock(path: Path) -> contextlib.AbstractContextManager[object]:
    """A store that may only be read has no lock to give."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    return FileLock(path) if writable else contextlib.nullcontext()


def connect(store: Store, uri: str) -> tuple[MlflowClient, str | None]:
    """The client, and the root for artifacts if that MLflow has none of its own."""
    if uri.startswith("http"):
        return MlflowClient(uri), None
    file = database.database_file(uri)
    # Two processes that create MLflow's tables at once both crash.
    with _lock((file or database.database(store)).with_suffix(".lock")):
        if file is None:
            root = None if local_folder(uri) else database.artifact_root(store.home)
            return MlflowClient(uri), root
        database.create(file, shared_with_ui=file == database.database(store))
        client = MlflowClient(uri)
        database.relocate(file, file.parent)
    return client, database.artifact_root(file.parent)


def follow(store: Store, name: str, destination: Destination, gone: threading.Event) -> str | None:
    """Until the driver is `gone`. Returns the error of the last update, if it had one."""
    mirrors: dict[str, Mirror] = {}

    def update(planned: Experiment) -> str | None:
        if planned.mark not in mirrors:
            mirrors[planned.mark] = Mirror(store, *connect(store, destination.uri))
        return mirrors[planned.mark].update(planned)

    with _lock(store.sweep(name).path / "mlflow.lock"):
        while True:
            last = gone.is_set()
            try:
                problems = list(
                    map(update, planned_experiments(store, name, destination, not last))
                )
            except Exception as error:
                mirrors.clear()
                problems = [describe(error)]
            if last:
                return next(map(_one_line, filter(None, problems)), None)
            gone.wait(_SECONDS_BETWEEN_UPDATES)


def _one_line(problem: str) -> str:
    """A server's words must not steer the terminal."""
    return "".join(filter(str.isprintable, " ".join(redact(problem).split())))[:300]


def main(home: str, takes: str, *names: str) -> None:
    store, gone = Store(home), threading.Event()
    destination = Destination(os.environ[URI], takes_all=takes == "all")

    def wait_for_driver() -> None:
        sys.stdin.read()
        gone.set()

    waiting = threading.Thread(target=wait_for_driver, daemon=True)
    waiting.start()
    waiting.join(0.1)  # where no driver is, none of the runs may be taken for a running one
    problems = {name: follow(store, name, destination, gone) for name in names}
    print(f"\n{json.dumps({name: text for name, text in problems.items() if text})}")


if __name__ == "__main__":
    main(*sys.argv[1:])
