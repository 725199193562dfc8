"""The text of the user's code, kept with the results that it built. It is never imported.

code/KEY-TEXT.json      the modules of one plug-in or recipe: KEY is what they count as in the keys
                        of stages, and TEXT is the checksum of their text
code/KEY-TEXT.former    there are results in whose keys that code counted as TEXT
"""

import contextlib
import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pydantic import field_validator

from simtune.credentials import mask_code
from simtune.errors import Damaged
from simtune.own_code import Module
from simtune.store.files import Record
from simtune.store.storage import Storage

_NAME = re.compile(r"[0-9a-f]{64}-[0-9a-f]{64}\.(json|former)")
_BYTES = "latin-1"  # it has a character for each byte, so a file in any encoding comes back whole


@dataclass(frozen=True, eq=False)
class Source:
    """A user's `module:Class`, known by the content of its modules."""

    name: str
    key: str
    text_key: str
    modules: list[Module]
    former: set[str] = field(default_factory=set)
    """The text keys under which results of this code have been found."""

    @property
    def ref(self) -> str:
        return f"{self.key}-{self.text_key}"


def key_of(ref: str) -> str:
    return ref.partition("-")[0]


class KeptModule(Record):
    name: str
    file: str
    """Its path from the folder that it was imported from."""
    sha256: str
    kept: str | None
    """Its bytes, with any credential masked. None for a compiled module."""

    @field_validator("file")
    @classmethod
    def _stay_inside(cls, file: str) -> str:
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise ValueError("a module lies below its folder")
        return file

    @staticmethod
    def of(module: Module) -> "KeptModule":
        return KeptModule(
            name=module.name,
            file=module.path.relative_to(module.top.parent).as_posix(),
            sha256=module.sha256,
            kept=mask_code(module.content.decode(_BYTES)) if module.path.suffix == ".py" else None,
        )

    @property
    def content(self) -> bytes:
        return (self.kept or "").encode(_BYTES)

    @property
    def is_whole(self) -> bool:
        return hashlib.sha256(self.content).hexdigest() == self.sha256


class _Modules(Record):
    sealed = True
    remedy = "restore it from a backup, or run a sweep that has this code, which writes it anew"

    modules: list[KeptModule]


class KeptCode:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._folder = storage, storage.home / "code"
        self._written: set[str] = set()

    def keep(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if source.ref not in self._written:
                record, known = _Modules(modules=list(map(KeptModule.of, source.modules))), None
                with contextlib.suppress(Damaged):
                    known = self.modules(source.ref)
                if known != record.modules:
                    self._storage.write_record(self._folder / f"{source.ref}.json", record)
                self._written.add(source.ref)
            for name in {f"{source.key}-{text}.former" for text in source.former} - self._written:
                self._storage.write(self._folder / name, b"\n", durable=True)
                self._written.add(name)

    def modules(self, ref: str) -> list[KeptModule] | None:
        """None if the store lacks them."""
        is_ref = _NAME.fullmatch(name := f"{ref}.json")
        record = self._storage.read_record(self._folder / name, _Modules) if is_ref else None
        return record.modules if record else None

    def files(self, keys: Collection[str] | None = None) -> list[Path]:
        """By default, of all code. A home may be a folder with files of its owner's too."""
        own = (path for path in self._storage.children(self._folder) if _NAME.fullmatch(path.name))
        return sorted(path for path in own if keys is None or key_of(path.name) in keys)

    def keys_of_texts(self, suffix: str = ".json") -> dict[str, str]:
        """For the checksum of a text, what it counts as."""
        refs = (path.stem for path in self.files() if path.suffix == suffix)
        return {ref.partition("-")[2]: key_of(ref) for ref in refs}
