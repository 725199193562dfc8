"""Read a cluster's store from a machine that reaches only Ray's dashboard.

A short Ray job packs what is asked for into its node's folder of logs, from which the dashboard
serves files. It removes the archive when it is stopped.
"""

import logging
import secrets
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from simtune.engine.submission import JobClient
from simtune.errors import InputError, StoreError
from simtune.store.files import Record
from simtune.store.mirror import ClusterHome
from simtune.store.store import Store
from simtune.store.transfer import Request, held, read_archive, write_archive

_ANSWER = "simtune's answer: "
_WAIT_SECONDS = 6 * 3600  # for a client that has died, or has a very slow line


class Answer(Record):
    refusal: str | None = None
    node: str = ""
    file: str = ""
    last: bool = True
    store: str = ""


def serve(home: str | None, request: str) -> None:
    """The job's side."""
    import ray

    context: Any = ray.init(address="auto", log_to_driver=False, logging_level=logging.CRITICAL)
    node = ray.get_runtime_context().get_node_id()
    file = Path(context.address_info["session_dir"], "logs", f"simtune-{secrets.token_hex(16)}.tgz")
    ray.shutdown()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            file.touch(0o600)
            store = Store(home)
            last = write_archive(store, Request.model_validate_json(request), file)
            answer = Answer(node=node, file=file.name, last=last, store=store.id)
        except (InputError, StoreError, OSError) as error:
            answer = Answer(refusal=str(error).partition("\n")[0])
        print(f"\n{_ANSWER}{answer.model_dump_json()}", flush=True)
        time.sleep(_WAIT_SECONDS)
    except KeyboardInterrupt:
        sys.exit(0)
    finally:
        file.unlink(missing_ok=True)


def _ask(cluster: ClusterHome, request: Request, archive: Path) -> Answer:
    jobs, asked = JobClient(cluster.dashboard), request.model_dump_json()
    script = f"from {__name__} import serve\n\nserve({cluster.home!r}, {asked!r})\n"
    with jobs.errand(script, _ANSWER) as said:
        answer = Answer.model_validate_json(said)
        if answer.refusal:
            raise InputError(f"on the cluster at {cluster.dashboard}, {answer.refusal}")
        jobs.download(answer.node, answer.file, archive)
    return answer


def _copy_stages(
    cluster: ClusterHome, request: Request, to: Store
) -> tuple[dict[Path, bytes], str]:
    """Returns the sweeps' own records, which are not yet written, and the id of their store."""
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        archive = Path(scratch, "archive")
        while True:
            have = held(to)
            answer = _ask(cluster, request.model_copy(update={"have": have}), archive)
            own = read_archive(archive, to)
            if answer.last:
                return own, answer.store


def refresh_mirror(cluster: ClusterHome, request: Request) -> None:
    """Bring this machine's copy up to date, as far as the request goes."""
    mirror = Store(str(cluster))
    own, _ = _copy_stages(cluster, request, mirror)
    folders = [mirror.sweep(name).path for name in request.names] or [mirror.home / "sweeps"]
    _replace(mirror, folders, own)


class _Fetched(Record):
    store: str
    updated: list[float]


def fetch_sweep(cluster: ClusterHome, name: str, to: Store, checkpoints: bool) -> None:
    """It replaces only an earlier copy of the same sweep, which has not been run here since."""
    folder = to.sweep(name)
    note = folder.path / "fetched.json"

    def state(store: str) -> _Fetched:
        return _Fetched(store=store, updated=[record.updated for record in folder.records()])

    def check(store: str) -> None:
        if folder.record() and state(store) != before:
            raise InputError(
                f"{to.address} has another sweep named {name}, and fetching would replace it; give "
                "--to another folder"
            )

    before = to.storage.read_record(note, _Fetched)
    check(before.store if before else "")
    to.create()
    request = Request(names=[name], depth="checkpoints" if checkpoints else "models")
    own, store = _copy_stages(cluster, request, to)
    check(store)
    _replace(to, [folder.path], own)
    to.storage.write_record(note, state(store))


def _replace(store: Store, folders: list[Path], records: dict[Path, bytes]) -> None:
    """What the cluster no longer has goes, such as the heartbeat of a run that has ended."""
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        for path, content in records.items():
            if any(path.is_relative_to(folder) for folder in folders):
                (draft := Path(scratch, "record")).write_bytes(content)
                store.storage.put(draft, path)
    for folder in folders:
        for name in store.storage.sizes(folder):
            if name.endswith(".json") and folder / name not in records:
                store.storage.remove(folder / name)
