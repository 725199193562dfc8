"""Lets a stage keep its key of format 1, where it is clear that the result there is its own.

Those keys left out the build function of a user's recipe, and what a GPU changes.
"""

import collections
import contextlib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from simtune.errors import Damaged
from simtune.own_code import import_module
from simtune.recipe import Stage
from simtune.store.attempts import Attempt
from simtune.store.files import digest


class FormerKeys:
    def __init__(self, attempts: Callable[[str, str], list[Attempt]]) -> None:
        self._attempts = attempts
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
