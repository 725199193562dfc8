"""Name each stage by what affects it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.errors import InputError
from simtune.own_code import Module
from simtune.plugins import code_key, code_modules, text_key
from simtune.recipe import Code, Download, Graph, Latency, Stage
from simtune.store.code import Source
from simtune.store.files import checksum, digest
from simtune.store.former_keys import FormerKeys


@dataclass(frozen=True)
class File:
    """An input file, known by its content."""

    key: str
    origin: Path | Download

    @property
    def name(self) -> str:
        return self.origin.name if isinstance(self.origin, Path) else Path(self.origin.url).name


@dataclass(frozen=True, eq=False)
class Task:
    """A stage with its key, and with those of its inputs."""

    key: str
    stage: Stage
    settings: dict[str, Any]
    inputs: Mapping[str, Task | File | Source]
    sources: tuple[Source, ...] = ()
    """The user's code that is in its key: its recipe, its build function, and among its inputs."""

    def walk(self) -> Iterator[Task]:
        """All that this task needs, and then itself. Shared inputs recur."""
        for item in self.inputs.values():
            if isinstance(item, Task):
                yield from item.walk()
        yield self


@dataclass(frozen=True)
class KeyedRow:
    split: str
    latency: Latency
    scores: tuple[Task, ...]
    curve: str | None = None


@dataclass(frozen=True)
class KeyedGraph:
    model: Task
    rows: tuple[KeyedRow, ...]
    adaptive: bool

    @property
    def tasks(self) -> list[Task]:
        return [self.model, *(task for row in self.rows for task in row.scores)]

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(task.key for task in self.tasks)


class Keys:
    """Gives keys to the stages of one sweep.

    `recipe` names a user's own recipe, whose code counts in every key. Without `read_files` a file
    counts by its path, and the keys are good only for counting.
    """

    def __init__(
        self,
        recipe: str | None = None,
        read_files: bool = True,
        on_gpu: Callable[[Stage], bool] = lambda stage: False,
        former: FormerKeys | None = None,
    ) -> None:
        self._read_files, self._on_gpu, self._former = read_files, on_gpu, former
        self.files: dict[Path, File] = {}
        """All local input files met so far."""
        self._sources: dict[str, Source] = {}
        self.tasks: dict[str, Task] = {}
        self._recipe = self._source(recipe) if recipe else None

    @property
    def modules(self) -> list[Module]:
        """All of the user's modules met so far."""
        return list({m.name: m for s in self._sources.values() for m in s.modules}.values())

    @property
    def sources(self) -> list[Source]:
        """All of the user's code met so far."""
        return [source for source in self._sources.values() if source.modules]

    def graph(self, graph: Graph) -> KeyedGraph:
        if self._former and self._recipe:
            self._former.meet([graph.model, *(s for row in graph.rows for s in row.scores)])
        seen: dict[int, Task] = {}
        # A row given twice would count twice in every mean.
        rows = dict.fromkeys(
            KeyedRow(r.split, r.latency, tuple(self._task(s, seen) for s in r.scores), r.curve)
            for r in graph.rows
        )
        return KeyedGraph(self._task(graph.model, seen), tuple(rows), graph.adaptive)

    def _task(self, stage: Stage, seen: dict[int, Task]) -> Task:
        if id(stage) not in seen:
            task = self._new_task(stage, {n: self._input(i, seen) for n, i in stage.inputs.items()})
            known = self.tasks.setdefault(task.key, task)
            if known.stage.build != stage.build:
                raise InputError(
                    f"the recipe's stages {stage.build} and {known.stage.build} agree in kind, "
                    "version, settings and inputs, so they would share a result; change one's kind"
                )
            if stage.keep_checkpoints > known.stage.keep_checkpoints:
                self.tasks[task.key] = task
            seen[id(stage)] = self.tasks[task.key]
        return seen[id(stage)]

    def _new_task(self, stage: Stage, inputs: Mapping[str, Task | File | Source]) -> Task:
        sources = [item for item in inputs.values() if isinstance(item, Source)]
        if self._recipe:
            sources += [self._recipe, self._source(stage.build)]
        gpu = self._on_gpu(stage)
        settings = json.loads(json.dumps({**stage.settings, **(stage.on_gpu if gpu else {})}))
        parts = functools.partial(self._parts, stage, settings, inputs)
        key = self._former.key(stage, parts, sources, gpu) if self._former else digest(parts({}))
        return Task(key, stage, settings, inputs, tuple(sources))

    def _parts(
        self,
        stage: Stage,
        settings: Mapping[str, Any],
        inputs: Mapping[str, Task | File | Source],
        instead: Mapping[object, str],
    ) -> dict[str, Any]:
        """What a key is made of. `instead` has other keys for some of the user's code."""
        parts: dict[str, Any] = {"kind": stage.kind, "version": stage.version, "settings": settings}
        parts["inputs"] = {name: instead.get(item, item.key) for name, item in inputs.items()}
        if self._recipe:
            parts["recipe"] = instead.get(self._recipe, self._recipe.key)
            if (build := self._source(stage.build)).modules:
                parts["build"] = {"name": stage.build, "code": instead.get(build, build.key)}
        return parts

    def _input(
        self, item: Stage | Path | Download | Code, seen: dict[int, Task]
    ) -> Task | File | Source:
        if isinstance(item, Stage):
            return self._task(item, seen)
        if isinstance(item, Code):
            return self._source(item.name)
        return File(item.sha256, item) if isinstance(item, Download) else self._file(item)

    def _source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = Source(name, code_key(name), text_key(name), code_modules(name))
        return self._sources[name]

    def _file(self, path: Path) -> File:
        # Read once: a file that is edited during a run must not split the sweep in two.
        if path not in self.files:
            try:
                key = checksum(path) if self._read_files else digest(str(path))
            except OSError as error:
                raise InputError(f"cannot read {path} ({error.strerror}); check it") from None
            self.files[path] = File(key, path)
        return self.files[path]
