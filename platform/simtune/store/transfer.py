"""Copy what some sweeps rest on from one store to another, through archives.

An attempt's name is unique and its files only grow, so a file of the right size is not sent again.
"""

import contextlib
import io
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import Field

from simtune.errors import Damaged, InputError
from simtune.store.attempts import Attempt
from simtune.store.code import key_of
from simtune.store.files import FileRecord, Record
from simtune.store.heartbeat import HEARTBEAT_FILE, has_driver
from simtune.store.records import SweepRecord
from simtune.store.store import Store

Depth = Literal["progress", "scores", "models", "checkpoints"]
"""Each holds those before it."""
_RECORDS = ("attempt.json", "curve.jsonl", "log.txt", "failure.json", "manifest.json")
_MOST_BYTES = 2**30  # an archive lies in temporary folders on both sides


class Request(Record):
    names: list[str]
    """Sweeps. An empty list stands for each of the store's."""
    depth: Depth
    stage: str | None = None
    """The id of a model or stage whose log is wanted, with the code that built it."""
    have: dict[str, int] = Field(default_factory=dict)
    """What `held` gives on the other side."""


def held(store: Store) -> dict[str, int]:
    """The sizes of the files below `stages`, and of the code."""
    code = {f"code/{path.name}": store.storage.size(path) or 0 for path in store.code.files()}
    return store.storage.sizes(store.home / "stages") | code


def write_archive(store: Store, request: Request, target: Path) -> bool:
    """Says whether it is the last one, which alone holds the sweeps' own records."""
    names = [store.read_sweep(name).name for name in request.names] or store.sweep_names()
    # Read first, since a running sweep's next record may name more than is sent.
    own = {name: text for sweep in names for name, text in _own_files(store, sweep, request.depth)}
    records = [record for name in names for record in store.sweep(name).records()]
    storage, room = store.storage, _MOST_BYTES
    with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as archive:
        for path, file in _stage_files(store, records, request):
            name = path.relative_to(store.home).as_posix()
            size_there = request.have.get(name.removeprefix("stages/"))
            if file is None:
                if (text := storage.read(path)) is not None and len(text) != size_there:
                    _add(archive, name, text)
            elif file.size != size_there and storage.fetch(path, file.sha256):
                if room <= 0:
                    return False
                archive.add(path, name)
                room -= file.size
        for name, text in own.items():
            _add(archive, name, text)
    return True


def read_archive(source: Path, store: Store) -> dict[Path, bytes]:
    """Put its stages and code into the store, and return the sweeps' records by their places."""
    own = {}
    with tarfile.open(source) as archive, tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        for member in archive:
            top, *parts = PurePosixPath(member.name).parts
            strange = any(part == ".." or Path(part).name != part for part in parts)
            if top not in ("stages", "sweeps", "code") or strange or not member.isfile():
                raise InputError(f"the cluster sent {member.name}, which is no file of a store")
            content, path = archive.extractfile(member), store.home.joinpath(top, *parts)
            assert content
            if top == "sweeps":
                own[path] = content.read()
                continue
            with (draft := Path(scratch, "file")).open("wb") as file:
                shutil.copyfileobj(content, file)
            store.storage.put(draft, path)
    return own


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def _own_files(store: Store, name: str, depth: Depth) -> Iterator[tuple[str, bytes]]:
    """A copy to keep can go on with the sweep. A copy to read sees whether it has a driver."""
    folder = store.sweep(name)
    paths = [folder.path / "sweep.json", folder.path / "overridden.json"]
    if depth in ("models", "checkpoints"):
        paths += [folder.path / "ledger.json", *store.storage.glob(folder.path, "trials/*.json")]
    elif has_driver(folder):
        paths.append(folder.path / HEARTBEAT_FILE)
    for path in paths:
        if (content := store.storage.read(path)) is not None:
            yield path.relative_to(store.home).as_posix(), content


def _stage_files(
    store: Store, records: list[SweepRecord], request: Request
) -> Iterator[tuple[Path, FileRecord | None]]:
    """Each with its checksum, if it has one. A record comes after the files that it lists."""
    models = [model for record in records for model in record.models]
    refs = {model.attempt for model in models if model.state == "running"}
    whole: set[str] = set()
    if request.stage:
        asked = [attempt.ref for attempt in [store.find(request.stage)] if attempt]
        if found := store.find_model(request.stage):
            uses = [found[1], *found[0].uses_of(found[1].id)]
            asked += [ref for model in uses for ref in model.attempts]
        refs |= _with_inputs(store, asked)
    if request.depth != "progress":
        whole = {ref for model in models for ref in model.scorings}
        named = [ref for record in records for ref in (*record.used, *record.tried)]
        named += filter(None, (ref for m in models for ref in (m.attempt, m.failed_attempt)))
        refs |= _with_inputs(store, [*whole, *named])
    if request.depth in ("models", "checkpoints"):
        whole |= _with_inputs(store, (ref for record in records for ref in record.used))
    # Other attempts at a key count in a sweep's cost, and may hold its checkpoints or its files.
    needed = {ref.rpartition("/")[0] for ref in whole}
    code = {ref for record in records for ref in (record.sources or {}).values()}
    for place in sorted({ref.rpartition("/")[0] for ref in refs if ref}):
        for attempt in store.attempts(*place.split("/")):
            if place in needed:
                yield from _results(attempt, request.depth)
            yield from ((attempt.folder / name, None) for name in _RECORDS)
            with contextlib.suppress(Damaged):  # its reader is told, if it comes to matter
                if attempt.about and attempt.about.project:
                    code.update(attempt.about.project.code.values())
    if request.stage or request.depth != "progress":
        yield from ((path, None) for path in store.code.files(set(map(key_of, code))))


def _results(attempt: Attempt, depth: Depth) -> Iterator[tuple[Path, FileRecord | None]]:
    files = attempt.manifest.files if attempt.manifest else {}
    yield from ((attempt.out / name, file) for name, file in files.items())
    for saved in attempt.checkpoints() if depth == "checkpoints" else ():
        if saved.record:
            yield from ((saved.files / name, file) for name, file in saved.record.files.items())
            yield saved.record_file, None


def _with_inputs(store: Store, refs: Iterable[str]) -> set[str]:
    found = set(refs)
    pending = list(found)
    while pending:
        about = store.attempt(pending.pop()).about
        pending += (new := set(about.input_stages.values() if about else ()) - found)
        found |= new
    return found
