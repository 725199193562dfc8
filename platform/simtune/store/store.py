"""The home: its format version, and where each thing lies in it."""

import contextlib
import functools
import os
import secrets
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from simtune.credentials import public_address
from simtune.errors import Damaged, InputError, StoreError, is_disk_full, suggest
from simtune.names import file_name, normal_name
from simtune.store.attempts import ID_LENGTH, Attempt
from simtune.store.code import KeptCode
from simtune.store.downloads import fetch_download
from simtune.store.files import Record, checksum
from simtune.store.formats import FORMAT
from simtune.store.former_keys import FormerKeys
from simtune.store.keys import File
from simtune.store.mirror import ClusterHome, Mirror
from simtune.store.records import Ledger, ModelRecord, SweepRecord, TrialRecord
from simtune.store.storage import Storage

Home = str | os.PathLike[str] | None
ELSEWHERE = (
    "if it ran elsewhere, give its --home, or the --address of the cluster that you submitted it to"
)
_READERS = 16  # a bucket answers slowly, but many requests at once


class _Format(Record):
    remedy = 'restore it from a backup, or write {"format": 1} in it'

    id: str = ""
    first: int = 1
    """The format that the store was made in. Like any record, this says in which it was written."""


def given_home(home: Home) -> str | None:
    return os.fspath(home) if home else os.environ.get("SIMTUNE_HOME") or None


def open_storage(address: str) -> Storage:
    if cluster := ClusterHome.of(address):
        return Mirror(cluster)
    if "://" not in address:
        return Storage(Path(os.path.expanduser(address)).resolve())
    parts = urllib.parse.urlsplit(address)
    if parts.scheme == "file":
        return open_storage(urllib.request.url2pathname(parts.path))
    options = urllib.parse.parse_qs(parts.query).keys() - {"region", "scheme", "endpoint_override"}
    # A secret key may hold a slash, and is then not where an address has its login.
    if "@" in parts.netloc or (":" in parts.netloc and "@" in address) or options:
        raise InputError(
            "the home's address may hold no credentials, since it is logged, and no options but "
            "region, scheme and endpoint_override; set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or use ~/.aws/credentials"
        )
    if parts.scheme != "s3" or not parts.netloc:
        raise InputError(
            f"{public_address(address)} cannot be a home; give a folder, or s3://BUCKET/PREFIX"
        )
    from simtune.store.bucket import Bucket

    return Bucket(address)


class Store:
    """Opening one writes nothing."""

    def __init__(self, home: Home = None) -> None:
        self.storage = open_storage(given_home(home) or "~/.simtune")
        self.address = self.storage.address
        """Its folder or URI."""
        self.home = self.storage.home
        """Its folder, or for a URI this machine's cache of it."""
        self.code = KeptCode(self.storage)
        self._format = self.storage.read_record(self.home / "format.json", _Format)

    @property
    def exists(self) -> bool:
        return self._format is not None

    @property
    def id(self) -> str:
        """What tells its runs from another store's, on an MLflow server that they share."""
        return self._format.id if self._format else ""

    def former_keys(self) -> FormerKeys | None:
        return FormerKeys(self.storage, self.attempts, self._format.first) if self._format else None

    def create(self) -> None:
        """Make it ready to be written to. Earlier releases refuse it from then on."""
        path = self.home / "format.json"
        try:
            # It will hold copies of the corpus. A folder that someone made to share keeps its mode.
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            first = 1 if self.storage.children(self.home / "stages") else FORMAT
            new = _Format(id=secrets.token_hex(8), first=first)
            self._format = self.storage.read_record(path, _Format) or new
            self.storage.write_record(path, self._format)
        except OSError as error:
            if is_disk_full(error):
                raise StoreError.disk_full(self.address) from None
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
        if content:
            found = sorted((a for a in found if a.id == stage_id), key=lambda a: not a.whole)
        return next(iter(found), None)

    def find_model(self, model_id: str) -> tuple[SweepRecord, ModelRecord] | None:
        """From the sweep that ran last, and a final before a trial."""
        records: list[SweepRecord] = []
        for folder in self.sweep_folders():
            with contextlib.suppress(Damaged):  # another sweep's fault must not hide this model
                records += folder.records()
        for record in sorted(records, key=lambda record: -record.updated):
            for model in record.models:
                if model_id in (model.id, model.id.partition("-")[0]):
                    return record, model
        return None

    def local_file(self, file: File) -> Path:
        """Where an input file can be read on this machine, after a download if it needs one."""
        if isinstance(file.origin, Path):
            return file.origin
        path = self.kept_path(file.key, file.name)
        if not self.storage.fetch(path, file.key):
            fetch_download(file.origin, path)
            self.storage.publish(path)
        return path

    def keep_file(self, file: File) -> None:
        """Have an input file in the store, where every node finds it. It is sent only once."""
        source, path = self.local_file(file), self.kept_path(file.key, file.name)
        if self.storage.size(path) != source.stat().st_size:
            self.storage.put(source, path)
            if checksum(source) != file.key:
                self.storage.remove(path)
                raise InputError(f"{source} changed while the sweep was running; run it again")

    def kept_file(self, sha256: str, name: str) -> Path:
        """What `keep_file` kept, fetched to this machine."""
        path = self.kept_path(sha256, name)
        if not self.storage.fetch(path, sha256):
            self.storage.remove(path)  # or it would never be sent again
            raise InputError(
                f"{self.storage.locate(path)} is missing or damaged; run or submit the sweep "
                "again, with a --home that both that machine and the cluster reach"
            )
        return path

    def kept_path(self, sha256: str, name: str) -> Path:
        return self.home / "files" / sha256 / name

    def sweep(self, name: str) -> "SweepFolder":
        folder = file_name(normal_name(name), most_bytes=255)
        return SweepFolder(self.storage, self.home / "sweeps" / folder)

    def sweep_folders(self) -> "list[SweepFolder]":
        paths = sorted(self.storage.children(self.home / "sweeps"))
        return [SweepFolder(self.storage, path) for path in paths if path.name[0] != "."]

    def new_tuner_folder(self) -> "SweepFolder":
        """For the heartbeat of a trial in a user's own Tuner, which has no sweep."""
        return SweepFolder(self.storage, self.home / "tuners" / secrets.token_hex(8))

    def tuner_folders(self) -> "list[SweepFolder]":
        paths = self.storage.glob(self.home, f"tuners/{'[0-9a-f]' * 16}*")
        return [SweepFolder(self.storage, path) for path in paths]

    def sweep_names(self) -> list[str]:
        return sorted(filter(None, (folder.name() for folder in self.sweep_folders())))

    def read_sweep(self, name: str, latest: bool = False) -> SweepRecord:
        """The record that commands show, or with `latest` that of its latest run."""
        folder = self.sweep(name)
        record = (latest and folder.overridden()) or folder.record()
        # Some file systems take two names for one, whatever their case.
        if record is None or record.name != normal_name(name):
            names = self.sweep_names()
            remedy = suggest(name, names) if names else "run it first"
            raise InputError(
                f"no sweep named {name} has run in {self.address}; {remedy}\n{ELSEWHERE}"
            )
        return record


class SweepFolder:
    def __init__(self, storage: Storage, path: Path) -> None:
        self.storage, self.path = storage, path
        self.cache = path / "cache"
        """What the stages of a run share. With a bucket, each machine has its own."""

    def name(self) -> str | None:
        """That of its sweep, once this has a record."""
        if "%" in self.path.name:
            return record.name if (record := self.record()) else None
        return None if self.storage.size(self.path / "sweep.json") is None else self.path.name

    def record(self) -> SweepRecord | None:
        """That of the latest run without overrides or, if there was none, of the latest run."""
        return self.storage.read_record(self.path / "sweep.json", SweepRecord)

    def overridden(self) -> SweepRecord | None:
        """That of a later run than `record` is of, which had overrides."""
        return self.storage.read_record(self.path / "overridden.json", SweepRecord)

    def records(self) -> list[SweepRecord]:
        """The one that commands show, and then that of a later run with `--set`, if any."""
        return list(filter(None, [self.record(), self.overridden()]))

    def ledger(self) -> Ledger:
        return self.storage.read_record(self.path / "ledger.json", Ledger) or Ledger()

    def trials(self) -> list[TrialRecord]:
        paths = self.storage.glob(self.path, "trials/*.json")
        TrialRecord.model_rebuild()  # it is built on first use, which threads must not race for
        with ThreadPoolExecutor(_READERS) as pool:
            records = pool.map(lambda path: self.storage.read_record(path, TrialRecord), paths)
        found = sorted(filter(None, records), key=lambda record: record.sequence)
        for lost in {r.previous for r in found} - {None, *(r.sequence for r in found)}:
            place = self.storage.locate(self.path / f"trials/{lost:06}.json")
            raise Damaged(f"{place} is missing; {TrialRecord.remedy}")
        return found

    def write(self, record: SweepRecord | Ledger | TrialRecord) -> None:
        if isinstance(record, TrialRecord):
            self.storage.write_record(self.path / f"trials/{record.sequence:06}.json", record)
        elif isinstance(record, Ledger):
            self.storage.write_record(self.path / "ledger.json", record)
        elif record.overrides and self._has_own_run:
            self.storage.write_record(self.path / "overridden.json", record)
        else:
            self.storage.write_record(self.path / "sweep.json", record)
            self.storage.remove(self.path / "overridden.json")
            self._has_own_run = not record.overrides

    @functools.cached_property
    def _has_own_run(self) -> bool:
        """Whether its record is that of a run without overrides."""
        with contextlib.suppress(Damaged):
            return (record := self.record()) is not None and not record.overrides
        return False
