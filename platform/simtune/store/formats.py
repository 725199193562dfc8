"""All that knows of a store's earlier formats. Other code knows the current one alone.

Each record says which format it was written in, and is upgraded as it is read. So an old store
is never rewritten, and opens even if it is read-only. To change a record, raise `FORMAT` and add
a step to `_UPGRADES`. `tests/data/` has stores of each released format.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simtune.errors import Damaged
from simtune.own_code import import_module
from simtune.recipe import Stage
from simtune.store.files import digest

if TYPE_CHECKING:
    from simtune.store.store import Store

FORMAT = 2
Fields = dict[str, Any]
_NO_TRAININGS = ("text", "corpus", "import", "aligner", "decoding", "scoring", "analysis")


def upgrade(path: Path, fields: Fields, written_in: int) -> Fields:
    """A record's fields in the current format."""
    name = "trial" if path.parent.name == "trials" and path.stem.isdigit() else path.stem
    for number in range(written_in, FORMAT):
        if step := _UPGRADES[number].get(name):
            fields = fields | step(fields)
    return fields


def _sweep_of_1(old: Fields) -> Fields:
    def refs(models: Iterable[Fields]) -> list[str]:
        return [
            ref
            for m in models
            for ref in (m["attempt"], *(ref for row in m["rows"] for ref in row["attempts"]))
            if ref
        ]

    ended = old["state"] == "done"
    lost = [trial for trial in old["trials"] if ended and not trial["winner"]]
    kept = [trial for trial in old["trials"] if not ended or trial["winner"]]
    file = old["file"]  # as it was typed, so a relative one cannot be found again
    origin = {"path": file, "name": old["name"], "files": {}} if Path(file).is_absolute() else None
    used = refs([*kept, *old["finals"]])
    models = {part: list(map(_model_of_1, old[part])) for part in ("trials", "finals")}
    return models | {"overrides": [], "origin": origin, "used": used, "tried": refs(lost)}


def _model_of_1(old: Fields) -> Fields:
    """Its notes were not kept by row, so only one that all rows agree on is known for each."""
    topics = ("bleu_signature", "chrf_signature", "aligner")
    notes = {t: texts[0] for t, texts in old["notes"].items() if t in topics and len(texts) == 1}
    return old | {"rows": [row | {"notes": notes} for row in old["rows"]]}


def _trial_of_1(old: Fields) -> Fields:
    verdicts = {verdict["basis"]: verdict} if (verdict := old.get("verdict")) else {}
    return {"verdicts": verdicts, "previous": None, "run": "", "search": ""}


_UPGRADES: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    1: {
        "attempt": lambda old: {"training": old["kind"] not in _NO_TRAININGS},
        "manifest": lambda old: {"points": None},
        "ledger": lambda old: {"search_seconds": {"": old["search_seconds"]}, "rerun": {}},
        "sweep": _sweep_of_1,
        "trial": _trial_of_1,
    },
}
"""For each format and name of a record, the fields that the next format adds or changes."""


def former_keys(store: Store) -> FormerKeys | None:
    return FormerKeys(store) if store.first_format == 1 else None


class FormerKeys:
    """Lets a stage keep its key of format 1, where it is clear that the result there is its own.

    Those keys left out the build function of a user's recipe, and what a GPU changes.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._builds: dict[str, set[str]] = collections.defaultdict(set)
        self._chosen: dict[str, str] = {}

    def meet(self, stages: Iterable[Stage]) -> None:
        """Note which functions a user's recipe builds each kind with."""
        for stage in stages:
            self._builds[stage.kind].add(stage.build)
            self.meet(item for item in stage.inputs.values() if isinstance(item, Stage))

    def key(self, stage: Stage, parts: Mapping[str, Any], gpu: bool) -> str:
        """`parts` are what the current key is made of."""
        key = digest(parts)
        if key not in self._chosen and (stage.on_gpu or "build" in parts):
            self._chosen[key] = self._choose(stage, parts, key, gpu)
        return self._chosen.get(key, key)

    def _choose(self, stage: Stage, parts: Mapping[str, Any], key: str, gpu: bool) -> str:
        settings = json.loads(json.dumps(dict(stage.settings)))
        former = digest({n: p for n, p in parts.items() if n != "build"} | {"settings": settings})
        # A CPU's key has not changed, so it must give way where a GPU's result lies under it.
        fresh = key if key != former else digest([key, "cpu"])
        if self._store.attempts(stage.kind, fresh):
            return fresh
        if not self._store.attempts(stage.kind, former):
            return key
        same_device = not stage.on_gpu or self._devices(stage.kind, former) <= {gpu}
        same_build = "build" not in parts or (
            parts["build"]["code"] == parts["recipe"] and self._has_no_rival(stage)
        )
        return former if same_device and same_build else fresh

    def _devices(self, kind: str, key: str) -> set[bool]:
        """Whether a GPU was used, for each finished attempt or else for each begun."""
        found: dict[bool, set[bool]] = {True: set(), False: set()}
        for attempt in self._store.attempts(kind, key):
            with contextlib.suppress(Damaged):  # it is reported when it is to be used
                if attempt.about:
                    found[attempt.manifest is not None].add(attempt.about.gpus > 0)
        return found[True] or found[False]

    def _has_no_rival(self, stage: Stage) -> bool:
        """Whether every other build function in its file is known to build another kind."""
        module = import_module(stage.build.partition(":")[0])
        known = {build.partition(":")[2] for builds in self._builds.values() for build in builds}
        others = (value for name, value in vars(module).items() if name not in known)
        return len(self._builds[stage.kind]) == 1 and not any(map(_could_build, others))


def _could_build(function: Any) -> bool:
    if not (inspect.isfunction(function) or inspect.isgeneratorfunction(function)):
        return False
    parameters = inspect.signature(function).parameters
    required = [name for name, p in parameters.items() if p.default is p.empty]
    named_so = list(parameters)[1:] == ["workspace"]
    return named_so or (inspect.isgeneratorfunction(function) and len(required) == 2)
