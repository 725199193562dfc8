"""The home folder: its format version, and where each thing lies in it."""

import os
import secrets
import shutil
import time
from pathlib import Path

from simtune.errors import InputError, suggest
from simtune.recipe import Download
from simtune.store.attempts import ID_LENGTH, Attempt
from simtune.store.files import Record, checksum, read_record, write_record
from simtune.store.keys import File
from simtune.store.records import Ledger, SweepRecord, TrialRecord

FORMAT = 1
Home = str | os.PathLike[str] | None


class _Format(Record):
    format: int


class Store:
    """Opening one writes nothing."""

    def __init__(self, home: Home = None) -> None:
        given = os.fspath(home or os.environ.get("SIMTUNE_HOME") or "~/.simtune")
        if "://" in given:
            raise InputError("the home must be a folder, not a URI; give --home a path")
        self.home = Path(given).expanduser().resolve()
        found = read_record(self.home / "format.json", _Format)
        if found and found.format > FORMAT:
            raise InputError(
                f"{self.home} has store format {found.format}, and this simtune reads up to "
                f"{FORMAT}; upgrade simtune, or use another --home"
            )

    def create(self) -> None:
        try:
            write_record(self.home / "format.json", _Format(format=FORMAT))
        except OSError as error:
            raise InputError(f"cannot write to {self.home} ({error}); use another --home") from None

    def attempt(self, ref: str) -> Attempt:
        return Attempt(self.home / "stages" / ref)

    def new_attempt(self, kind: str, key: str) -> Attempt:
        """A name that no other execution has, and that sorts by time."""
        return self.attempt(f"{kind}/{key}/{time.time_ns() // 1000:014x}{secrets.token_hex(3)}")

    def attempts(self, kind: str, key: str) -> list[Attempt]:
        """The newest first. Either argument may be a glob pattern."""
        folders = (self.home / "stages").glob(f"{kind}/{key}/*")
        return [Attempt(f) for f in sorted(folders, key=lambda f: f.name, reverse=True)]

    def find(self, stage_id: str) -> Attempt | None:
        """The attempt that an id names. Without the part after the dash, the newest at its key."""
        start, _, content = stage_id.partition("-")
        if len(start) != ID_LENGTH or not start.isalnum():
            return None
        found = [a for a in self.attempts("*", f"{start}*") if a.about]
        return next((a for a in found if not content or a.id == stage_id), None)

    def local_file(self, file: File) -> Path:
        """Where an input file can be read, after a download if it needs one."""
        if isinstance(file.origin, Path):
            return file.origin
        path = self.home / "downloads" / file.key / file.name
        if not (path.is_file() and checksum(path) == file.key):
            _download(file.origin, path)
        return path

    def sweep(self, name: str) -> "SweepFolder":
        return SweepFolder(self.home / "sweeps" / name)

    def sweep_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.home.glob("sweeps/*/sweep.json"))

    def read_sweep(self, name: str) -> SweepRecord:
        names = self.sweep_names()
        record = self.sweep(name).record() if name in names else None
        if record is None:
            remedy = suggest(name, names) if names else "run it first, or give its --home"
            raise InputError(f"no sweep named {name} has run in {self.home}; {remedy}")
        return record


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.attachments = path / "attachments"
        """Files for the sweep's own MLflow run: the report, its tables and its figures."""

    def record(self) -> SweepRecord | None:
        return read_record(self.path / "sweep.json", SweepRecord)

    def ledger(self) -> Ledger:
        return read_record(self.path / "ledger.json", Ledger) or Ledger()

    def trials(self) -> list[TrialRecord]:
        records = (read_record(path, TrialRecord) for path in self.path.glob("trials/*.json"))
        return sorted(filter(None, records), key=lambda record: record.sequence)

    def write(self, record: SweepRecord | Ledger | TrialRecord) -> None:
        if isinstance(record, TrialRecord):
            name = f"trials/{record.sequence:06}.json"
        else:
            name = "ledger.json" if isinstance(record, Ledger) else "sweep.json"
        write_record(self.path / name, record)


def _download(download: Download, path: Path) -> None:
    import http.client
    import urllib.request

    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}")
    try:
        with urllib.request.urlopen(download.url, timeout=30) as reply, partial.open("wb") as file:
            shutil.copyfileobj(reply, file)
        if checksum(partial) != download.sha256:
            raise InputError(f"{download.url} has the wrong checksum; {download.remedy}")
        partial.replace(path)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"cannot download {download.url} ({error}); {download.remedy}") from None
    finally:
        partial.unlink(missing_ok=True)
