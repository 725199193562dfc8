"""A checked sweep: its recipe, its cells, and the graph of any of its configs."""

import importlib.metadata
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simtune.credentials import has_login
from simtune.errors import InputError, suggest
from simtune.plugins import add_import_folders, load_object, modules_in, plugin_source
from simtune.recipe import Evaluate, Metric, Recipe
from simtune.settings import Context
from simtune.store.files import checksum
from simtune.store.keys import KeyedGraph, Keys
from simtune.sweep.cells import expand, read_axes, read_variants
from simtune.sweep.reader import OVERRIDE, apply_override, find_sweep, parse_sweep, read_sweep_text
from simtune.sweep.schema import SweepFile
from simtune.sweep.space import read_space
from simtune.sweep.tree import PRIVATE_SECTIONS, Node, Place, flatten, nest
from simtune.sweep.validate import validate


@dataclass(frozen=True)
class Moved:
    """A sweep file from another machine, with where this machine has what it names."""

    path: Path
    text: str
    folder: Path
    """Stands in for the file's own folder."""
    paths: Mapping[str, str]
    """What stands in for each absolute path in it."""
    modules: list[str]
    origins: Mapping[str, str]
    """For paths here, those on the other machine."""


Source = str | os.PathLike[str] | Mapping[str, Any] | Moved
"""A file, the name of a shipped sweep, or the content of a sweep file."""


@dataclass(frozen=True)
class Model:
    """One config at one seed."""

    settings: dict[str, Any]
    """All of them, as JSON, with the defaults filled in."""
    seed: int
    graph: KeyedGraph


class Sweep:
    def __init__(
        self,
        source: Source,
        overrides: Iterable[str] = (),
        read_files: bool = True,
        validation_only: bool = False,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        self._validation_only = validation_only
        if isinstance(source, Mapping):
            self.path, root = Path("sweep"), Node.of(source, Place("sweep"))
        elif isinstance(source, Moved):
            self.path, root = source.path, parse_sweep(source.path, source.text)
        else:
            self.path = find_sweep(source)
            root = parse_sweep(self.path, read_sweep_text(self.path))
        self._moved = source if isinstance(source, Moved) else None
        name = Node(self.path.stem, root.place.below("name"))
        root = Node({"name": name} | root.value, root.place)
        for override in overrides:
            root = apply_override(root, override)
        if self._moved:
            root = apply_override(root, f"runtime_env.py_modules={json.dumps(self._moved.modules)}")
        _refuse_logins(root)
        self.root = root
        self.folder = self._moved.folder if self._moved else self.path.resolve().parent
        self._context = Context(self.folder, read_files, home)
        self.file = validate(SweepFile, root, self._context)
        self.name = self.file.name

        modules = self.file.runtime_env.get("py_modules", [])
        self.import_folders = [*(str(Path(m).parent) for m in modules), str(self.folder)]
        add_import_folders(self.import_folders)
        self.recipe, recipe_source = self._load_recipe()
        self._keys = Keys(recipe_source, read_files)
        self.sources = {self.file.trainable: checksum(recipe_source)} if recipe_source else {}
        self.evaluate, self.asked_metrics, self.metrics = self._read_evaluate()

        self.axes = read_axes(nest(root.section("grid")))
        self.space = read_space(root.section("search").section("space"))
        standard = Node.of(getattr(self.recipe, "variants", {}), root.place.below("variants"))
        written = root.section("variants")
        variants = read_variants(written if written.value else standard)
        config = nest(root.section("config"))
        self.cells = expand(config, self.axes, variants, lambda c: flatten(self.model(c).settings))
        in_force = {leaf.place for cell in self.cells for leaf in cell.config.leaves()}
        self.warnings = [
            leaf.message("no effect, since the grid or a variant sets this in every cell")
            for leaf in config.leaves()
            if leaf.place.origin == OVERRIDE and leaf.place not in in_force
        ]

    @property
    def objectives(self) -> dict[str, str]:
        search = self.file.search
        if search is None:
            return {}
        if search.objectives:
            return dict(search.objectives)
        return next({n: m.direction} for n, m in self.recipe.metrics.items() if m.direction)

    def model(self, config: Node, seed: int | None = None, final: bool = True) -> Model:
        """By default at the first seed."""
        settings = validate(self.recipe.settings, self._as_here(config), self._context)
        seed = self.file.seeds[0] if seed is None else seed
        final = final and not self._validation_only
        graph = self._keys.graph(self.recipe.graph(settings, seed, self.evaluate, final))
        if not final:
            graph = replace(graph, rows=tuple(row for row in graph.rows if row.split == "valid"))
        return Model(self.as_at_origin(settings.model_dump(mode="json")), seed, graph)

    @property
    def tracking_uri(self) -> str | None:
        return self.file.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or None

    @property
    def input_files(self) -> list[Path]:
        """The local files of all models made so far."""
        return list(self._keys.files)

    def own_modules(self) -> list[str]:
        """What other nodes lack: `py_modules`, and what has been imported from beside the file."""
        beside = {f"{name}{end}" for name in self._keys.modules for end in ("", ".py")}
        builders = [path for name in sorted(beside) if (path := self.folder / name).exists()]
        ours = {"simtune", "simtune_trainables", "simtune_dashboards"}
        found = [path for path in (*modules_in(self.folder), *builders) if path.name not in ours]
        return list(dict.fromkeys([*self.file.runtime_env.get("py_modules", []), *map(str, found)]))

    def as_at_origin(self, value: Any) -> Any:
        """Records name files as the user does, wherever the sweep runs."""
        if self._moved is None:
            return value
        return Node.of(value, self.root.place).replacing(self._moved.origins).plain()

    def _as_here(self, node: Node) -> Node:
        return node.replacing(self._moved.paths) if self._moved else node

    def _load_recipe(self) -> tuple[Recipe[Any, Any], Path | None]:
        name, node = self.file.trainable, self.root.value["trainable"]
        installed = importlib.metadata.entry_points(group="simtune.recipes")
        if name in installed.names:
            return installed[name].load()(), None
        if ":" not in name:
            raise node.error(f"unknown trainable; {suggest(name, installed.names)}")
        try:
            kind = load_object(name)
        except InputError as error:
            raise node.error(str(error)) from None
        parts = ("settings", "evaluate", "metrics", "latency_keys", "graph")
        if missing := [part for part in parts if not hasattr(kind, part)]:
            raise node.error(f"not a recipe; give it {', '.join(missing)}")
        return kind(), plugin_source(name)

    def _read_evaluate(self) -> tuple[Evaluate, list[str], dict[str, Metric]]:
        """The section with what a search needs, the metrics named, and all that are reported."""
        section = self.root.section("evaluate")
        evaluate: Evaluate = validate(self.recipe.evaluate, self._as_here(section), self._context)
        known = {**self.recipe.metrics, **evaluate.added_metrics()}
        search = self.root.section("search")
        written = [
            (name, section.nearest(["metrics", i])[0]) for i, name in enumerate(evaluate.metrics)
        ]
        primary = section.nearest(["primary"])[0]
        written += [(evaluate.primary, primary)] if evaluate.primary is not None else []
        written += [*search.section("objectives").value.items()]
        written += [*search.section("constraints").value.items()]
        for name, node in written:
            if name not in known:
                raise node.error(f"{name} is not a metric; {suggest(name, known)}")
        if evaluate.primary and not known[evaluate.primary].direction:
            raise primary.error("neither more nor less of it is better; choose another metric")
        asked = [*(evaluate.metrics or known), *self.objectives, *(name for name, _ in written)]
        beside = [name for metric in asked for name in known[metric].beside]
        metrics = tuple(dict.fromkeys([*asked, *(name for name in known if name in beside)]))
        reported = {name: known[name] for name in (*metrics, *evaluate.added_metrics())}
        return evaluate.model_copy(update={"metrics": metrics}), asked, reported


def _refuse_logins(root: Node) -> None:
    for name in root.value.keys() - set(PRIVATE_SECTIONS):
        for node in root.value[name].scalars():
            if isinstance(node.value, str) and has_login(node.value):
                raise node.error(
                    "this address holds a login, and settings go into the store and MLflow; pass "
                    "credentials through the environment"
                )
