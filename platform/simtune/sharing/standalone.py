"""A sweep that builds some stored models and nothing else, with only the keys that they need."""

import collections
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from simtune.names import MOST_CHARACTERS, distinct, normal_name
from simtune.sharing.written import Written, cells_of, texts, tree, with_whole_paths
from simtune.store.records import CellRecord, ModelRecord, SweepRecord
from simtune.store.store import Store
from simtune.stored.code import code_of
from simtune.stored.provenance import stage_records
from simtune.sweep.tree import nest

_PLUG_IN = re.compile(r"[^\W\d][\w.]*:[\w.]+")
_OF_VARIANTS = ("against", "as", "only")
Sections = dict[str, Any]


def plug_ins(value: Any) -> set[str]:
    """The texts in it that have the form `module:Class`."""
    return set(filter(_PLUG_IN.fullmatch, texts(value)))


class Standalone:
    """`place` gives, for an absolute path, what the new sweep is to have instead."""

    def __init__(
        self,
        record: SweepRecord,
        models: Sequence[ModelRecord],
        store: Store,
        place: Callable[[str], str],
    ) -> None:
        self._record, self._models, self._place = record, models, place
        self._written, self._paths = Written(record), dict[str, str]()
        refs = dict.fromkeys(ref for model in models for ref in model.attempts)
        self.stages = stage_records(refs, store)
        self.code = code_of(self.stages, record, store)
        """The user's code that these models were built with."""
        self.used = {*self.code, *plug_ins([stage.settings for stage in self.stages])}
        """Each `module:Class` that a stage names. Some may be simtune's, or a library's."""
        inputs = {ref for stage in self.stages for ref in stage.input_stages.values()}
        self.is_known = (
            all(model.state == "done" for model in models)
            and all(stage.project for stage in self.stages)
            and len(self.stages) == len(inputs.union(refs))
        )
        """Whether the stages show all the code that these models need."""
        # A recipe of the user's may use a class that none of its stages names.
        self._is_ours = ":" not in record.pinned["trainable"]
        self.configs = list(map(self._config, models))

    def _config(self, model: ModelRecord) -> Sections:
        config = self._needed(self._written.config(model), model.settings)
        return self._placed(with_whole_paths(config, model.settings, self._paths))

    def _placed(self, section: Sections) -> Sections:
        paths = {text: self._place(text) for text in texts(section) if text.startswith(os.sep)}
        return dict(tree(section).replacing(paths).plain())

    def _needed(self, section: Mapping[str, Any], settings: Any) -> Sections:
        """Without what is switched off, and without the plug-ins that no stage has used."""
        settings = settings if isinstance(settings, Mapping) else {}
        # Of a section that is switched off, a recipe gives only the switch.
        if len(settings) == 1 and section.get(switch := next(iter(settings))) in (0, False):
            return {switch: section[switch]}
        found = {}
        for key, value in section.items():
            if not isinstance(value, Mapping):
                found[key] = value
            elif self.is_known and self._is_ours and plug_ins(value.get("type")) - self.used:
                continue
            elif (kept := self._needed(value, settings.get(key))) or not value:
                found[key] = kept
        return found

    def _evaluate(self) -> Sections:
        """A key that the recipe leaves out of the settings changes no score."""
        pinned = self._record.pinned["evaluate"]
        written = self._record.sweep.get("evaluate") or {}
        section, used = {}, self.used | plug_ins(self.configs)
        for key, value in written.items():
            if isinstance(value, Mapping) and self._is_ours:
                # Such as the latencies of another variant's rule.
                value = {k: v for k, v in value.items() if not plug_ins(k) - used} or None
            if key in pinned and value is not None:
                section[key] = value
        section = with_whole_paths(self._needed(section, None), pinned, self._paths)
        return {"metrics": None} | self._placed(section) | {"metrics": pinned["metrics"]}

    def sections(self, name: str, systems: Sections, compares: bool = False) -> Sections:
        """`systems` has `config`, and any `grid` and `variants`."""
        record = self._record
        resources = dict(record.sweep.get("resources") or {})
        resources.pop("parallel", None)
        found = {"name": name, "trainable": record.pinned["trainable"], **systems}
        found.setdefault("variants", record.pinned.get("variants"))
        found["seeds"] = list(dict.fromkeys(model.seed for model in self._models))
        found["evaluate"] = self._evaluate() | (self._question(systems) if compares else {})
        found["resources"] = resources
        return {key: value for key, value in found.items() if value or key == "config"}

    def _question(self, systems: Sections) -> Sections:
        """What the verdicts were given on, which a search may have decided."""
        record, variants = self._record, list(systems["variants"])
        compared = {cell.variant for cell in record.cells if cell.against in variants}
        sought = next(iter(record.objectives), "")
        found = {
            "primary": record.primary or (sought and record.metrics[sought].direction and sought),
            "margins": record.question.margins,
            "headline": [v for v in record.question.headline if v in variants and v in compared],
        }
        return {key: value for key, value in found.items() if value}

    def as_variants(self, names: Sequence[str], own: Mapping[str, Sections]) -> Sections:
        """Each model's config as the variant of that name. `own` has keys such as `against`."""
        configs = dict(zip(names, self.configs, strict=True))
        shared = _shared(list(configs.values()))
        variants = {n: own.get(n, {}) | _beyond(config, shared) for n, config in configs.items()}
        return {"config": shared, "variants": variants}

    def as_cells(self) -> tuple[Sections, list[str]]:
        """On their sweep's own grid where that can be. Also gives each model's new cell."""
        chosen = {model.cell for model in self._models}
        cells = [cell for cell in self._record.cells if cell.name in chosen]
        return self._on_grid(cells) or self._one_by_one(cells)

    def _one_by_one(self, cells: list[CellRecord]) -> tuple[Sections, list[str]]:
        def label(cell: CellRecord) -> str:
            is_plain = "/" not in "".join(cell.point.values()) and len(cell.name) < MOST_CHARACTERS
            return cell.name if is_plain else cell.variant

        names = dict(zip((c.name for c in cells), distinct(list(map(label, cells))), strict=True))
        own: dict[str, Sections] = collections.defaultdict(dict)
        for cell in cells:
            rivals = (c for c in cells if c.variant == cell.against)
            if rival := next((c for c in rivals if c.point.items() <= cell.point.items()), None):
                own[names[cell.name]]["against"] = names[rival.name]
            if cell.display_name and not cell.point:
                own[names[cell.name]]["as"] = cell.display_name
        of_models = [names[model.cell] for model in self._models]
        return self.as_variants(of_models, own), of_models

    def _on_grid(self, cells: list[CellRecord]) -> tuple[Sections, list[str]] | None:
        """It keeps curves together. But a variant can hold only one winner of the search."""
        record, kept = self._record, {cell.variant for cell in cells}
        if not record.sweep.get("grid") or cells != [c for c in record.cells if c.variant in kept]:
            return None
        written = {normal_name(name): given for name, given in self._written.variants.items()}
        variants = {}
        for model in self._models:
            given = dict(written.get(model.variant) or {})
            own = {key: given.pop(key) for key in _OF_VARIANTS if key in given}
            if normal_name(str(own.get("against"))) not in kept:
                own.pop("against", None)
            found = self._written.with_searched(nest(tree(given)), model)
            variants[model.variant] = own | found.plain()
        systems = {"config": record.sweep["config"], "grid": record.sweep["grid"]}
        places = {text: self._place(path) for text, path in self._paths.items()}
        systems = tree(systems | {"variants": variants}).replacing(places).plain()
        if _outside(systems) - _outside(self.configs):
            return None
        again, names = collections.defaultdict(list), []
        for cell in cells_of(systems):
            again[cell.variant.name].append((cell.name, cell.config.plain()))
        for model, config in zip(self._models, self.configs, strict=True):
            same = (n for n, c in again[model.variant] if self._needed(c, model.settings) == config)
            if (name := next(same, None)) is None:
                return None
            names.append(name)
        return systems, names


def _outside(value: Any) -> set[str]:
    """What it names of the machine that it was written on."""
    return plug_ins(value) | {text for text in texts(value) if text.startswith((os.sep, "~"))}


def _shared(configs: Sequence[Mapping[str, Any]]) -> Sections:
    """What all have in common. Sections of different types have nothing."""
    found = {}
    for key, first in configs[0].items():
        values = [config[key] for config in configs if key in config]
        if len(values) < len(configs):
            continue
        if all(value == first for value in values):
            found[key] = first
        elif all(isinstance(v, Mapping) and v.get("type") == first.get("type") for v in values):
            found |= {key: below} if (below := _shared(values)) else {}
    return found


def _beyond(config: Mapping[str, Any], shared: Mapping[str, Any]) -> Sections:
    return {
        key: _beyond(value, shared[key]) if key in shared else value
        for key, value in config.items()
        if key not in shared or value != shared[key]
    }
