"""A checked sweep: its recipe, its cells, and the graph of any of its configs."""

import functools
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simtune import own_code
from simtune.credentials import has_login
from simtune.errors import InputError, suggest
from simtune.installed import registered
from simtune.plugins import load_object
from simtune.recipe import Evaluate, Recipe, Stage
from simtune.settings import Context
from simtune.store.code import Source as CodeSource
from simtune.store.files import checksum, digest
from simtune.store.keys import KeyedGraph, Keys
from simtune.store.project import Commit
from simtune.store.records import Origin
from simtune.store.store import Store
from simtune.sweep.cells import expand, read_axes, read_variants
from simtune.sweep.extending import Layer, sweep_tree, with_extended
from simtune.sweep.goals import read_goals, read_headline
from simtune.sweep.published import Published
from simtune.sweep.reader import OVERRIDE, apply_override, changes_results, find_sweep
from simtune.sweep.resources import Need
from simtune.sweep.schema import SweepFile
from simtune.sweep.seeds import Seeds
from simtune.sweep.space import read_space
from simtune.sweep.switches import check_switches
from simtune.sweep.tree import PRIVATE_SECTIONS, Node, flatten, nest
from simtune.sweep.validate import validate

MOST_MODELS = 20_000


@dataclass(frozen=True)
class UnpackedSweep:
    """A sweep file from another machine, with where this machine has what it names."""

    layers: list[Layer]
    """Each with the folder that stands in for its own."""
    git: Commit | None
    paths: Mapping[str, str]
    """What stands in for each absolute path in it."""
    modules: list[str]
    origins: Mapping[str, str]
    """For paths here, those on the other machine."""
    origin: Origin | None
    tables: Mapping[str, str] = field(default_factory=dict)
    """The texts of its tables of published numbers, as in `Published.texts`."""


Source = str | os.PathLike[str] | Mapping[str, Any] | UnpackedSweep
"""A file, the name of a shipped sweep, or the content of a sweep file."""


@dataclass(frozen=True)
class Model:
    """One config at one seed."""

    settings: dict[str, Any]
    """All of them, as JSON, with the defaults filled in."""
    seed: int
    graph: KeyedGraph
    layers: dict[str, dict[str, bool]] = field(default_factory=dict)
    """What `chosen_layers` of its settings says, if they have that."""


class Sweep:
    def __init__(
        self,
        source: Source,
        overrides: Iterable[str] = (),
        read_files: bool = True,
        validation_only: bool = False,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        self._source, self._given, self._validation_only = source, list(overrides), validation_only
        self.unpacked = source if isinstance(source, UnpackedSweep) else None
        self.location: Path | None = None
        """Its file, if this machine has one."""
        if isinstance(source, Mapping):
            self.layers = with_extended(Layer(Path("sweep"), source, Path.cwd()))
        elif isinstance(source, UnpackedSweep):
            self.layers = source.layers
        else:
            self.layers = with_extended(Layer.read(find_sweep(source)))
            self.location = self.layers[0].path.resolve()
        self.path, self.folder = self.layers[0].path, self.layers[0].folder
        own_files = [layer.path.resolve() for layer in self.layers] if self.location else []
        self._own_checksums = {path: checksum(path) for path in own_files}
        written = sweep_tree(self.layers)
        self.written: dict[str, Any] = written.plain()
        """What the file says, before any override."""
        root = functools.reduce(apply_override, self._given, written)
        self.overrides = _changing_results(written, self._given)
        self.run = digest(self.overrides) if self.overrides else ""
        """Stands for the overrides in what runs with different ones must not share."""
        if isinstance(source, UnpackedSweep):
            root = apply_override(root, f"runtime_env.py_modules={json.dumps(source.modules)}")
        _refuse_logins(root)
        self.root = root
        self._context = Context(self.folder, read_files, home)
        self.file = validate(SweepFile, root, self._context)
        self.name = self.file.name

        modules = self.file.runtime_env.get("py_modules", [])
        self._folders = list(dict.fromkeys(layer.folder for layer in self.layers))
        self.import_folders = [*(str(Path(m).parent) for m in modules), *map(str, self._folders)]
        own_code.start_afresh(self.import_folders)
        self.recipe, is_own = self._load_recipe()
        self._keys = Keys(
            self.file.trainable if is_own else None,
            read_files,
            on_gpu=lambda stage: self.file.resources.of(stage).gpu > 0,
            former=Store(home).former_keys() if read_files else None,
        )
        self.seeds = Seeds.of(self.file.seeds)
        """Those of a sweep whose search is new."""
        self.axes = read_axes(nest(root.section("grid")))
        self.space = read_space(root.section("search").section("space"))
        self._context = replace(self._context, searched=[d.key for d in self.space])
        standard = Node.of(getattr(self.recipe, "variants", {}), root.place.below("variants"))
        written = root.section("variants")
        variants = read_variants(written if written.value else standard)
        evaluate = validate(
            self.recipe.evaluate, self._as_here(root.section("evaluate")), self._context
        )
        compares = len(variants) > 1 or bool(self.axes)
        self.goals = read_goals(root, self.file.search, self.recipe.metrics, evaluate, compares)
        self.metrics, self.objectives = self.goals.metrics, self.goals.objectives
        self.evaluate: Evaluate = evaluate.model_copy(update={"metrics": self.goals.measured})
        self.headline = read_headline(root, evaluate, variants, standard=not written.value)
        self.published = Published(
            root.section("published"),
            {**self.recipe.metrics, **self.metrics},
            self.folder,
            self.unpacked.tables if self.unpacked else {},
        )
        config = nest(root.section("config"))
        self.cells = expand(config, self.axes, variants, lambda c: flatten(self.model(c).settings))
        if (models := len(self.cells) * len(self.seeds.finals)) > MOST_MODELS:
            raise root.nearest(["seeds"])[0].error(
                f"{len(self.cells):,} cells with {len(self.seeds.finals):,} seeds make {models:,} "
                f"final models, and a sweep may have {MOST_MODELS:,}; use fewer, or split the sweep"
            )
        check_switches(getattr(self.recipe, "switches", {}), self.cells)
        in_force = {leaf.place for cell in self.cells for leaf in cell.config.leaves()}
        self.warnings = [
            leaf.message("no effect, since the grid or a variant sets this in every cell")
            for leaf in config.leaves()
            if leaf.place.origin == OVERRIDE and leaf.place not in in_force
        ]

    def model(self, config: Node, seed: int | None = None, final: bool = True) -> Model:
        """By default at the first seed."""
        settings = validate(self.recipe.settings, self._as_here(config), self._context)
        if check_seeds := getattr(self.recipe, "check_seeds", None):
            check_seeds(settings, self.seeds.finals)
        seed = self.seeds.finals[0] if seed is None else seed
        final = final and not self._validation_only
        graph = self._keys.graph(self.recipe.graph(settings, seed, self.evaluate, final))
        if not final:
            graph = replace(graph, rows=tuple(row for row in graph.rows if row.split == "valid"))
        layers = settings.chosen_layers() if hasattr(settings, "chosen_layers") else {}
        return Model(self.as_at_origin(settings.model_dump(mode="json")), seed, graph, layers)

    def data_summary(self) -> list[str]:
        """What the sections of the cells' settings that have a `summary` say of their files."""
        configs = (self._as_here(cell.config) for cell in self.cells if self._context.read_files)
        parts = (p for c in configs for _, p in validate(self.recipe.settings, c, self._context))
        summaries = (part.summary() for part in parts if callable(getattr(part, "summary", None)))
        return list(dict.fromkeys(line for lines in summaries for line in lines))

    @property
    def tracking_uri(self) -> str | None:
        return self.file.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or None

    @property
    def input_files(self) -> list[Path]:
        """The local files of all models made so far."""
        return list(self._keys.files)

    @functools.cached_property
    def training_need(self) -> Need:
        """The resources of one training, which `resources.parallel` counts."""
        stage = next((stage for stage in self.stages if stage.training), None)
        return self.file.resources.of(stage or self.model(self.cells[0].config).graph.model.stage)

    @property
    def stages(self) -> list[Stage]:
        """Those of all models made so far."""
        return [task.stage for task in self._keys.tasks.values()]

    @property
    def checksums(self) -> dict[Path, str]:
        """Of its files, and of the input files and the user's modules of all models made so far."""
        files = {path: file.key for path, file in self._keys.files.items()}
        files = files if self._context.read_files else {}
        return self._own_checksums | files | {m.path: m.sha256 for m in self._keys.modules}

    @property
    def sources(self) -> list[CodeSource]:
        """The user's code in all models made so far."""
        return self._keys.sources

    def own_modules(self) -> list[str]:
        """What other nodes lack: `py_modules`, and those beside its files that are in keys."""
        beside = sorted({m.top for m in self._keys.modules if m.top.parent in self._folders})
        return list(
            dict.fromkeys([*self.file.runtime_env.get("py_modules", []), *map(str, beside)])
        )

    def without_overrides(self) -> "Sweep":
        """What the file itself asks for, under the same name."""
        kept = [override for override in self._given if not changes_results(override)]
        return Sweep(self._source, kept, home=self._context.home)

    def as_at_origin(self, value: Any) -> Any:
        """Records name files as the user does, wherever the sweep runs."""
        if self.unpacked is None:
            return value
        return Node.of(value, self.root.place).replacing(self.unpacked.origins).plain()

    def _as_here(self, node: Node) -> Node:
        return node.replacing(self.unpacked.paths) if self.unpacked else node

    def _load_recipe(self) -> tuple[Recipe[Any, Any], bool]:
        """And whether it is a user's own."""
        name, node = self.file.trainable, self.root.value["trainable"]
        installed = registered("recipes")
        if name in installed.names:
            return installed[name].load()(), False
        if ":" not in name:
            raise node.error(f"unknown trainable; {suggest(name, installed.names)}")
        try:
            kind = load_object(name)
        except InputError as error:
            raise node.error(str(error)) from None
        parts = ("settings", "evaluate", "metrics", "latency_keys", "graph")
        if missing := [part for part in parts if not hasattr(kind, part)]:
            raise node.error(f"not a recipe; give it {', '.join(missing)}")
        return kind(), True


def _changing_results(written: Node, overrides: list[str]) -> list[str]:
    """Those that make it another sweep than its file's. None of these can hold a credential."""
    changing = [override for override in overrides if changes_results(override)]
    changed = functools.reduce(apply_override, changing, written)
    return changing if _spelt_out(changed) != _spelt_out(written) else []


def _spelt_out(root: Node) -> str:
    """The order of variants counts, and so does one that changes nothing."""
    return json.dumps(root.plain(), default=str)


def _refuse_logins(root: Node) -> None:
    for name in root.value.keys() - set(PRIVATE_SECTIONS):
        for node in root.value[name].texts():
            if has_login(node.value):
                raise node.error(
                    "this address holds a login, and settings go into the store and MLflow; pass "
                    "credentials through the environment"
                )
