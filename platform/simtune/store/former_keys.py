"""Lets a stage keep an earlier key, where it is clear that the result there is its own.

The user's code once counted by its text, with its comments. The keys of format 1 also left out the
build function of a user's recipe, and what a GPU changes.
"""

import collections
import contextlib
import functools
import inspect
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from simtune.errors import Damaged
from simtune.own_code import import_module
from simtune.recipe import Stage
from simtune.store.attempts import Attempt
from simtune.store.code import KeptCode, Source
from simtune.store.files import digest
from simtune.store.storage import Storage

Texts = Mapping[object, str]
"""For each `Source`, a text key that it may have counted by."""


class FormerKeys:
    """`first` is the format that the store was made in."""

    def __init__(
        self, storage: Storage, attempts: Callable[[str, str], list[Attempt]], first: int
    ) -> None:
        self._storage, self._listed, self._first = storage, attempts, first
        self._builds: dict[str, set[str]] = collections.defaultdict(set)
        self._keys: dict[str, set[str]] = {}
        self._chosen: dict[str, str] = {}

    def meet(self, stages: Iterable[Stage]) -> None:
        """Note which functions a user's recipe builds each kind with."""
        for stage in stages:
            self._builds[stage.kind].add(stage.build)
            self.meet(item for item in stage.inputs.values() if isinstance(item, Stage))

    def key(
        self,
        stage: Stage,
        parts: Callable[[Texts], Mapping[str, Any]],
        sources: Sequence[Source],
        gpu: bool,
    ) -> str:
        """`parts({})` is what the current key is made of."""
        key = digest(parts({}))
        if key not in self._chosen:
            self._chosen[key] = self._of_format_1(stage, parts({}), key, gpu)
            for texts in self._readings(sources):
                former = self._of_format_1(stage, parts(texts), digest(parts(texts)), gpu)
                if self._attempts(stage.kind, former):
                    self._chosen[key] = former
                    for source in (source for source in sources if source in texts):
                        source.former.add(texts[source])
                    break
        return self._chosen[key]

    def _readings(self, sources: Sequence[Source]) -> Iterator[Texts]:
        """By today's text, by the current key, and by texts from before a comment was edited."""
        if sources := [source for source in sources if source.key != source.text_key]:
            yield {source: source.text_key for source in sources}
            yield {}
            known = ([t for t, key in self._texts.items() if key == s.key] for s in sources)
            choices = ([s.text_key, *texts] for s, texts in zip(sources, known, strict=True))
            for texts in itertools.islice(itertools.product(*choices), 1, None):
                yield dict(zip(sources, texts, strict=True))

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        return KeptCode(self._storage).keys_of_texts(".former")

    def _attempts(self, kind: str, key: str) -> list[Attempt]:
        """Most keys that are asked for have none, and a bucket is slow to say so for each."""
        if kind not in self._keys:
            folders = self._storage.children(self._storage.home / "stages" / kind)
            self._keys[kind] = {folder.name for folder in folders}
        return self._listed(kind, key) if key in self._keys[kind] else []

    def _of_format_1(self, stage: Stage, parts: Mapping[str, Any], key: str, gpu: bool) -> str:
        if self._first > 1 or not (stage.on_gpu or "build" in parts):
            return key
        settings = json.loads(json.dumps(dict(stage.settings)))
        former = digest({n: p for n, p in parts.items() if n != "build"} | {"settings": settings})
        # A CPU's key has not changed, so it must give way where a GPU's result lies under it.
        fresh = key if key != former else digest([key, "cpu"])
        if self._attempts(stage.kind, fresh):
            return fresh
        if not self._attempts(stage.kind, former):
            return key
        same_device = not stage.on_gpu or self._devices(stage.kind, former) <= {gpu}
        # A setting that only a GPU has marks a result that no GPU gave in format 1.
        same_settings = parts["settings"].keys() == settings.keys()
        same_build = "build" not in parts or (
            parts["build"]["code"] == parts["recipe"] and self._has_no_rival(stage)
        )
        return former if same_device and same_settings and same_build else fresh

    def _devices(self, kind: str, key: str) -> set[bool]:
        """Whether a GPU was used, for each finished attempt or else for each begun."""
        found: dict[bool, set[bool]] = {True: set(), False: set()}
        for attempt in self._attempts(kind, key):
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
