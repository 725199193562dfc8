"""Whether a database in a file has all of a sweep.

Importing MLflow takes seconds, which a command with nothing to send saves by reading the tables.
"""

import contextlib
import sqlite3

from simtune.errors import StoreError
from simtune.store.store import Store
from simtune.tracking.database import database_file, relocations
from simtune.tracking.destination import Destination
from simtune.tracking.experiments import MARK, Experiment, planned_experiments
from simtune.tracking.links import missing_links
from simtune.tracking.logged import IDENTITY, STORE, LoggedRun


def outdated_sweeps(store: Store, sweeps: list[str], destination: Destination) -> list[str]:
    """Those that a writer must see to. In any doubt, as with tables of another shape, all."""
    file = database_file(destination.uri)
    if file is None:
        return sweeps
    # Without its journal nobody has it open, and only this mode creates none.
    in_use = any(file.with_name(file.name + end).exists() for end in ("-wal", "-journal"))
    uri = f"{file.as_uri()}?{'mode=ro' if in_use else 'mode=ro&immutable=1'}"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            if relocations(connection, file.parent):
                return sweeps
            return [
                sweep
                for sweep in sweeps
                if not all(
                    _has(connection, store, planned)
                    for planned in planned_experiments(store, sweep, destination, False)
                )
            ]
    except (sqlite3.Error, OSError, StoreError):
        return sweeps


def _has(connection: sqlite3.Connection, store: Store, planned: Experiment) -> bool:
    found = connection.execute(
        "SELECT experiment_id FROM experiments JOIN experiment_tags USING (experiment_id) "
        "WHERE lifecycle_stage = 'active' AND key = ? AND value = ?",
        (MARK, planned.mark),
    ).fetchall()
    if len(found) != 1:
        return not (found or planned.runs)
    query = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
    if not planned.tags.items() <= dict(connection.execute(query, found[0])).items():
        return False
    ours = [
        run
        for run in _runs(connection, found[0][0])
        if IDENTITY in run.tags and run.tags.get(STORE, "") == store.id
    ]
    logged = {run.tags[IDENTITY]: run for run in ours}
    others = [logged[each] for each in logged.keys() - {run.identity for run in planned.runs}]
    return (
        len(logged) == len(ours)
        and not any(planned.has_no_room_for(run) or run.status == "RUNNING" for run in others)
        and all(
            (known := logged.get(run.identity))
            and known.has_values(run, logged.get(run.parent or ""))
            and known.has_files(run, look=True)
            and not missing_links(str(found[0][0]), run, known, logged["sweep"])
            for run in planned.runs
        )
    )


def _runs(connection: sqlite3.Connection, experiment: int) -> list[LoggedRun]:
    runs: dict[str, LoggedRun] = {}
    for run_id, status, artifacts, key, value in connection.execute(
        "SELECT run_uuid, status, artifact_uri, key, value FROM runs JOIN tags USING (run_uuid) "
        "WHERE experiment_id = ? AND lifecycle_stage = 'active'",
        (experiment,),
    ):
        runs.setdefault(run_id, LoggedRun(run_id, status, artifacts, {})).tags[key] = value
    return list(runs.values())
