"""Name each stage by what affects it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.errors import InputError
from simtune.plugins import plugin_source
from simtune.recipe import Code, Download, Graph, Latency, Stage
from simtune.store.files import checksum, digest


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
    inputs: Mapping[str, Task | File]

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

    `recipe_source` is the file of a user's own recipe, and counts in every key. Without
    `read_files` a file counts by its path, and the keys are good only for counting.
    """

    def __init__(self, recipe_source: Path | None = None, read_files: bool = True) -> None:
        self._salt = {"recipe": checksum(recipe_source)} if recipe_source else {}
        self._read_files = read_files
        self.files: dict[Path, File] = {}
        """All local input files met so far."""
        self.modules: set[str] = set()
        """The top-level modules of their build functions."""
        self._tasks: dict[str, Task] = {}

    def graph(self, graph: Graph) -> KeyedGraph:
        seen: dict[int, Task] = {}
        # A row given twice would count twice in every mean.
        rows = dict.fromkeys(
            KeyedRow(row.split, row.latency, tuple(self._task(s, seen) for s in row.scores))
            for row in graph.rows
        )
        return KeyedGraph(self._task(graph.model, seen), tuple(rows), graph.adaptive)

    def _task(self, stage: Stage, seen: dict[int, Task]) -> Task:
        if id(stage) not in seen:
            inputs = {
                name: self._task(item, seen) if isinstance(item, Stage) else self._file(item)
                for name, item in stage.inputs.items()
            }
            settings = json.loads(json.dumps(dict(stage.settings)))
            named = {name: item.key for name, item in inputs.items()}
            parts = {"kind": stage.kind, "version": stage.version, "settings": settings}
            key = digest(parts | {"inputs": named} | self._salt)
            task = self._tasks.setdefault(key, Task(key, stage, settings, inputs))
            if task.stage.build != stage.build:
                raise InputError(
                    f"the recipe's stages {stage.build} and {task.stage.build} agree in kind, "
                    "version, settings and inputs, so they would share a result; change one's kind"
                )
            if stage.keep_checkpoints > task.stage.keep_checkpoints:
                task = self._tasks[key] = Task(key, stage, settings, inputs)
            self.modules.add(stage.build.partition(":")[0].partition(".")[0])
            seen[id(stage)] = task
        return seen[id(stage)]

    def _file(self, origin: Path | Download | Code) -> File:
        if isinstance(origin, Code):
            origin = plugin_source(origin.name)
        if isinstance(origin, Download):
            return File(origin.sha256, origin)
        # Read once: a file that is edited during a run must not split the sweep in two.
        if origin not in self.files:
            try:
                key = checksum(origin) if self._read_files else digest(str(origin))
            except OSError as error:
                raise InputError(f"cannot read {origin} ({error.strerror}); check it") from None
            self.files[origin] = File(key, origin)
        return self.files[origin]
