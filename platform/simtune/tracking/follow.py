"""The writer process: mirror sweeps into one MLflow until standard input closes.

It closes when the driver ends, in whatever way, so even a killed driver leaves no run open. A line
on it asks for an update at once. The last line of output is JSON, with the error of each sweep that
had one.
"""

import json
import os
import sys
import threading

from simtune.store.store import Store
from simtune.tracking.database import database_file
from simtune.tracking.destination import URI, Destination
from simtune.tracking.lean import import_mlflow


def main(home: str, takes: str, *names: str) -> None:
    store, gone, due = Store(home), threading.Event(), threading.Event()
    destination = Destination(os.environ[URI], takes_all=takes == "all")

    def listen() -> None:
        for _ in sys.stdin:
            due.set()
        gone.set()
        due.set()

    listening = threading.Thread(target=listen, daemon=True)
    listening.start()
    import_mlflow(with_database=database_file(destination.uri) is not None)
    from simtune.tracking.writer import follow

    listening.join(0.01)  # where no driver is, none of the runs may be taken for a running one
    problems = {name: follow(store, name, destination, gone, due) for name in names}
    print(f"\n{json.dumps({name: text for name, text in problems.items() if text})}")


if __name__ == "__main__":
    main(*sys.argv[1:])
