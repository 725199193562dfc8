"""The home: its format version, and where each thing lies in it."""

import os
import secrets
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from simtune.errors import InputError, StoreError, suggest
from simtune.recipe import Download
from simtune.store.attempts import ID_LENGTH, Attempt
from simtune.store.files import Record, checksum, whole_file
from simtune.store.keys import File
from simtune.store.records import Ledger, ModelRecord, SweepRecord, TrialRecord
from simtune.store.storage import Storage, open_storage

FORMAT = 1
Home = str | os.PathLike[str] | None
_READERS = 16  # a bucket answers slowly, but many requests at once


class _Format(Record):
    format: int
    id: str = ""


def given_home(home: Home) -> str | None:
    return os.fspath(home) if home else os.environ.get("SIMTUNE_HOME") or None


class Store:
    """Opening one writes nothing."""

    def __init__(self, home: Home = None) -> None:
        self.storage = open_storage(given_home(home) or "~/.simtune")
        self.address = self.storage.address
        """Its folder or URI."""
        self.home = self.storage.home
        """Its folder, or for a URI this machine's cache of it."""
        found = self.storage.read_record(self.home / "format.json", _Format)
        self._format = found
        if found and found.format > FORMAT:
            raise InputError(
                f"{self.address} has store format {found.format}, and this simtune reads up to "
                f"{FORMAT}; upgrade simtune, or use another --home"
            )

    @property
    def exists(self) -> bool:
        return self._format is not None

    @property
    def id(self) -> str:
        """What tells its runs from another store's, on an MLflow server that they share."""
        return self._format.id if self._format else ""

    def create(self) -> None:
        found = self.storage.read_record(self.home / "format.json", _Format)
        self._format = _Format(format=FORMAT, id=found.id if found else secrets.token_hex(8))
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            self.storage.write_record(self.home / "format.json", self._format)
        except OSError as error:
            raise InputError(
                f"cannot write to {self.home} ({error.strerror}); mend that, or use another --home"
            ) from None

    def attempt(self, ref: str) -> Attempt:
        return Attempt(self.storage, self.home / "stages" / ref)

    def new_attempt(self, kind: str, key: str) -> Attempt:
        """A name that no other execution has, and that sorts by time."""
        name = f"{time.time_ns() // 1000:014x}{secrets.token_hex(3)}"
        attempt = self.attempt(f"{kind}/{key}/{name}")
        # An NFS client remembers that a folder was missing, unless it makes the folder itself.
        attempt.folder.mkdir(parents=True)
        return attempt

    def attempts(self, kind: str, key: str) -> list[Attempt]:
        """The newest first. Either argument may be a glob pattern."""
        folders = self.storage.glob(self.home / "stages", f"{kind}/{key}/*")
        newest_first = sorted(folders, key=lambda folder: folder.name, reverse=True)
        return [Attempt(self.storage, folder) for folder in newest_first]

    def find(self, stage_id: str) -> Attempt | None:
        """The attempt that an id names. Without the part after the dash, the newest at its key."""
        start, _, content = stage_id.partition("-")
        if len(start) != ID_LENGTH or not start.isalnum():
            return None
        found = [a for a in self.attempts("*", f"{start}*") if a.about]
        return next((a for a in found if not content or a.id == stage_id), None)

    def find_model(self, model_id: str) -> tuple[SweepRecord, ModelRecord] | None:
        """From the sweep that ran last, and a final before a trial."""
        records = filter(None, (self.sweep(name).record() for name in self.sweep_names()))
        for record in sorted(records, key=lambda record: -record.updated):
            for model in (*record.finals, *record.trials):
                if model_id in (model.id, model.id.partition("-")[0]):
                    return record, model
        return None

    def local_file(self, file: File) -> Path:
        """Where an input file can be read on this machine, after a download if it needs one."""
        if isinstance(file.origin, Path):
            return file.origin
        path = self._kept(file.key, file.name)
        if not self.storage.fetch(path, file.key):
            _download(file.origin, path)
            self.storage.publish(path)
        return path

    def keep_file(self, file: File) -> None:
        """Have an input file in the store, where every node finds it. It is sent only once."""
        source, path = self.local_file(file), self._kept(file.key, file.name)
        if self.storage.size(path) != source.stat().st_size:
            self.storage.put(source, path)
            if checksum(source) != file.key:
                self.storage.remove(path)
                raise InputError(f"{source} changed while the sweep was running; run it again")

    def kept_file(self, sha256: str, name: str) -> Path:
        """What `keep_file` kept, fetched to this machine."""
        path = self._kept(sha256, name)
        if not self.storage.fetch(path, sha256):
            self.storage.remove(path)  # or it would never be sent again
            raise InputError(
                f"{self.storage.locate(path)} is missing or damaged; run or submit the sweep "
                "again, with a --home that both that machine and the cluster reach"
            )
        return path

    def _kept(self, sha256: str, name: str) -> Path:
        return self.home / "files" / sha256 / name

    def sweep(self, name: str) -> "SweepFolder":
        return SweepFolder(self.storage, self.home / "sweeps" / name)

    def sweep_names(self) -> list[str]:
        folders = self.storage.children(self.home / "sweeps")
        return sorted(f.name for f in folders if self.storage.size(f / "sweep.json") is not None)

    def read_sweep(self, name: str, latest: bool = False) -> SweepRecord:
        names = self.sweep_names()
        if name not in names:
            remedy = suggest(name, names) if names else "run it first, or give its --home"
            raise InputError(f"no sweep named {name} has run in {self.address}; {remedy}")
        record = self.sweep(name).record()
        if record is None:
            raise StoreError(
                f"the record of sweep {name} in {self.address} is damaged; run the sweep again, "
                "which writes it anew and repeats nothing that is finished"
            )
        return self.sweep(name).records()[-1] if latest else record


class SweepFolder:
    def __init__(self, storage: Storage, path: Path) -> None:
        self.storage, self.path = storage, path

    def record(self) -> SweepRecord | None:
        return self.storage.read_record(self.path / "sweep.json", SweepRecord)

    def records(self) -> list[SweepRecord]:
        """The one that commands show, and then that of a later run with `--set`, if any."""
        return list(filter(None, [self.record()]))

    def ledger(self) -> Ledger:
        return self.storage.read_record(self.path / "ledger.json", Ledger) or Ledger()

    def trials(self) -> list[TrialRecord]:
        paths = self.storage.glob(self.path, "trials/*.json")
        TrialRecord.model_rebuild()  # it is built on first use, which threads must not race for
        with ThreadPoolExecutor(_READERS) as pool:
            records = pool.map(lambda path: self.storage.read_record(path, TrialRecord), paths)
        return sorted(filter(None, records), key=lambda record: record.sequence)

    def write(self, record: SweepRecord | Ledger | TrialRecord) -> None:
        if isinstance(record, TrialRecord):
            name = f"trials/{record.sequence:06}.json"
        else:
            name = "ledger.json" if isinstance(record, Ledger) else "sweep.json"
        # A sweep's record can be derived again. The others cannot.
        self.storage.write_record(self.path / name, record, not isinstance(record, SweepRecord))


def _download(download: Download, path: Path) -> None:
    import http.client
    import urllib.request

    try:
        with whole_file(path) as partial:
            with (
                urllib.request.urlopen(download.url, timeout=30) as web,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(web, file)
            if checksum(partial) != download.sha256:
                raise InputError(f"{download.url} has the wrong checksum; {download.remedy}")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {download.url} ({error}); {download.remedy}") from None
