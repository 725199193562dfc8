"""Where a bundle has the data that its sweep names, and which bytes belong there."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from simtune.errors import InputError
from simtune.store.files import checksum
from simtune.store.keys import File
from simtune.store.records import ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.sweep.packing import corpus_copies


class BundledData:
    """Only what a stage has read is copied. Any other file that a setting names may be a secret."""

    def __init__(self, record: SweepRecord, store: Store) -> None:
        self._store = store
        self._read = {sha256: name for m in record.models for sha256, name in m.files.items()}
        files = record.origin.files if record.origin else {}
        self._known = {Path(path): sha for path, sha in files.items() if sha in self._read}
        self._places: dict[str, str] = {}
        self.files: dict[str, File] = {}
        """By their places."""
        self.beside: dict[str, Path] = {}
        """By their places, the settings in a model's folder that no stage takes as an input."""
        self.left_out: dict[str, str] = {}
        """For each path that no stage has read, what the bundle's sweep has instead."""

    def place(self, text: str) -> str:
        """A file keeps its name, since that can say what format it has."""
        if text not in self._places:
            path = Path(text)
            inside = self._inputs_at(path) if path.name else {}
            folders = ("data" if n == 1 else f"data-{n}" for n in itertools.count(1))
            taken = {place.casefold() for place in self._places.values()}
            places = (f"{folder}/{path.name}" for folder in folders)
            place = next(place for place in places if place.casefold() not in taken)
            for file, sha256 in inside.items():
                self.files[(place / file.relative_to(path)).as_posix()] = File(sha256, file)
            if inside:
                others = (file for file in path.glob("[!.]*.json") if file not in inside)
                self.beside |= {f"{place}/{file.name}": file for file in others}
            elif path.name and path.exists():
                self.left_out[text] = place
            else:
                place = text  # it may be no path at all
            self._places[text] = place
        return self._places[text]

    def _inputs_at(self, path: Path) -> dict[Path, str]:
        if known := {file: sha for file, sha in self._known.items() if file.is_relative_to(path)}:
            return known
        # The record lacks the paths of a sweep that was no file, and then only names are known.
        found, names = {}, set(self._read.values())
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.name in names and file.is_file() and (sha256 := checksum(file)) in self._read:
                found[file] = sha256
            elif file == path and file.name in names and not self._known:
                found[file] = next(sha for sha, name in self._read.items() if name == file.name)
        return found

    def corpora(self, models: Sequence[ModelRecord]) -> dict[str, File]:
        """Copies of the named corpora that these have read, where this machine has any."""
        placed = {file.key for file in self.files.values()}
        wanted = {sha: name for m in models for sha, name in m.files.items() if sha not in placed}
        copies = (pair for pair in corpus_copies().items() if pair[1].name in wanted.values())
        files = {place: File(checksum(path), path) for place, path in copies if path.is_file()}
        return {place: file for place, file in files.items() if file.key in wanted}

    def copy(self, file: File, target: Path) -> None:
        """From where the sweep read it, or from the copy that the store has of a cluster's run."""
        assert isinstance(file.origin, Path)
        kept = self._store.kept_path(file.key, file.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.origin.is_file():
            shutil.copyfile(file.origin, target)
        if target.is_file() and checksum(target) == file.key:
            return
        if not self._store.storage.fetch(kept, file.key):
            fate = "has changed since" if file.origin.exists() else "is gone since"
            raise InputError(
                f"{file.origin} {fate} the sweep ran; put it back as it was, or give --no-data "
                "to bundle only its checksum"
            )
        shutil.copyfile(kept, target)
