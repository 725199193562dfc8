"""The user's code that built some stages, and how it differs from today's. Nothing is imported."""

import contextlib
import difflib
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from simtune.own_code import Module
from simtune.store.attempts import AttemptRecord
from simtune.store.code import KeptModule, key_of
from simtune.store.records import SweepRecord
from simtune.store.store import Store


def code_of(
    stages: Sequence[AttemptRecord], record: SweepRecord | None, store: Store
) -> dict[str, str]:
    """For each `module:Class` in their keys, where the store has its text.

    A stage from before the store kept code takes the text from its sweep's latest run, in which it
    was found to have the same code.
    """
    found: dict[str, str] = {}
    for stage in reversed(stages):
        found |= stage.project.code if stage.project else {}
    earlier = [stage for stage in stages if stage.project is None]
    if earlier and record and record.sources:
        keys = store.code.keys_of_texts()
        used = {keys.get(key, key) for stage in earlier for key in stage.inputs.values()}
        own_recipe = record.pinned["trainable"] in record.sources
        found = {n: r for n, r in record.sources.items() if own_recipe or key_of(r) in used} | found
    return found


@dataclass(frozen=True)
class Then:
    """A module as it was, beside its file of today."""

    kept: KeptModule
    names: list[str]
    """The plug-ins and recipes that it is part of."""
    today: Module | None

    @property
    def text(self) -> str | None:
        return None if self.kept.kept is None else _text(self.kept.content)

    @property
    def state(self) -> Literal["same", "reformatted", "changed", "missing"]:
        if self.today is None:
            return "missing"
        if self.today.sha256 == self.kept.sha256:
            return "same"
        then = Module(self.kept.name, self.today.path, self.kept.content)
        alike = self.kept.is_whole and then.fingerprint == self.today.fingerprint
        return "reformatted" if alike else "changed"

    @property
    def diff(self) -> str:
        if self.today is None or self.text is None or self.state == "same":
            return ""
        texts = self.text, _text(KeptModule.of(self.today).content)
        then, today = (text.removesuffix("\n").split("\n") for text in texts)
        labels = f"{self.kept.file}, as it ran", f"{self.kept.file}, today"
        return "".join(f"{s}\n" for s in difflib.unified_diff(then, today, *labels, lineterm=""))


def then_and_now(
    code: Mapping[str, str],
    stages: Sequence[AttemptRecord],
    record: SweepRecord | None,
    store: Store,
) -> list[Then]:
    """Each module of `code` that the store has."""
    origin = record.origin if record else None
    listed = record.pinned.get("runtime_env", {}).get("py_modules", []) if record else []
    folders = [Path(f) for stage in stages if stage.project for f in stage.project.folders]
    folders += [Path(path).parent for path in (*listed, *([origin.path] if origin else ()))]
    found: dict[str, Then] = {}
    for name, ref in code.items():
        for kept in store.code.modules(ref) or ():
            if kept.name not in found:
                paths = [folder / kept.file for folder in dict.fromkeys([*folders, Path.cwd()])]
                # The project may have been copied, and the sweep's latest run knows where to.
                paths.sort(key=lambda path: not (origin and str(path) in origin.files))
                found[kept.name] = Then(kept, [], _first_module(kept.name, paths))
            found[kept.name].names.append(name)
    return list(found.values())


def _first_module(name: str, paths: Sequence[Path]) -> Module | None:
    for path in paths:
        with contextlib.suppress(OSError):  # it may be in a colleague's folder
            if path.is_file():
                return Module(name, path, path.read_bytes())
    return None


def _text(content: bytes) -> str:
    """In the encoding that Python reads it in."""
    with contextlib.suppress(SyntaxError, UnicodeError):
        return importlib.util.decode_source(content)
    return content.decode(errors="replace")
