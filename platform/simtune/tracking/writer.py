"""Keep one sweep up to date in one MLflow."""

import contextlib
import itertools
import os
import threading
import time
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from simtune.credentials import redact
from simtune.store.store import Store
from simtune.tracking import database
from simtune.tracking.destination import Destination
from simtune.tracking.experiments import Experiment, planned_experiments
from simtune.tracking.logged import local_folder
from simtune.tracking.mirror import Mirror, describe

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0
_PAUSE_PER_CPU_SECOND = 50
"""Each update has a cost of its own, so fewer and larger ones leave more of a core to training."""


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


def follow(
    store: Store, name: str, destination: Destination, gone: threading.Event, due: threading.Event
) -> str | None:
    """Until the driver is `gone`. Returns the error of the last update, if it had one.

    `due` ends a pause.
    """
    mirrors: dict[str, Mirror] = {}

    def update(planned: Experiment) -> str | None:
        if planned.mark not in mirrors:
            mirrors[planned.mark] = Mirror(store, *connect(store, destination.uri))
        return mirrors[planned.mark].update(planned)

    with _lock(store.sweep(name).path / "mlflow.lock"):
        for number in itertools.count():
            due.clear()
            last, began = gone.is_set(), time.process_time()
            try:
                problems = list(
                    map(update, planned_experiments(store, name, destination, not last))
                )
            except Exception as error:
                mirrors.clear()
                problems = [describe(error)]
            if last:
                break
            # The first one opens the database, which says nothing of what the next will cost.
            pause = _PAUSE_PER_CPU_SECOND * (time.process_time() - began) if number else 0
            due.wait(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    return next(map(_one_line, filter(None, problems)), None)


def _one_line(problem: str) -> str:
    """A server's words must not steer the terminal."""
    return "".join(filter(str.isprintable, " ".join(redact(problem).split())))[:300]
