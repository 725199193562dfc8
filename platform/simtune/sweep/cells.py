"""Expand the grid and the variants into cells."""

import itertools
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from simtune.errors import InputError, suggest
from simtune.names import check_name, check_names, normal_name
from simtune.settings import SettingError
from simtune.store.records import point_label
from simtune.sweep.tree import Node, at_key, first_repeat, flatten, merge, merge_order, nest

DEFAULT_VARIANT = "default"
MOST_CELLS = 10_000
_OWN_KEYS = ("against", "only", "as")
"""Those of a variant that are no settings. `as` is Python's own word, so no recipe has it."""
_UNSET = object()


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Node
    against: str | None
    only: Mapping[str, Node]
    display_name: str | None = None


@dataclass(frozen=True, eq=False)
class Cell:
    """One variant at one point of the grid."""

    variant: Variant
    point: Mapping[str, Any]
    """By dotted key, the grid's values that the variant has neither set nor replaced."""
    config: Node
    covers: set[int] = field(default_factory=set)
    """The numbers of the grid points that it stands for: several, if an axis has collapsed."""

    @property
    def name(self) -> str:
        return self.label()

    @property
    def params(self) -> dict[str, Any]:
        """What the grid and the variant set, and is still in force."""
        return {**self.point, **flatten(self.variant.settings.plain())}

    def point_texts(self, without: Collection[str] = ()) -> dict[str, str]:
        return {
            key.removesuffix(".type"): value if isinstance(value, str) else json.dumps(value)
            for key, value in self.point.items()
            if key not in without
        }

    def label(self, without: Collection[str] = ()) -> str:
        return "/".join(filter(None, [self.variant.name, point_label(self.point_texts(without))]))


def read_axes(grid: Node, prefix: str = "") -> dict[str, list[Node]]:
    axes: dict[str, list[Node]] = {}
    for name, node in grid.value.items():
        if node.is_mapping and node.value:
            axes |= read_axes(node, f"{prefix}{name}.")
        elif not node.value and node.value != 0:
            raise node.error("an empty axis; list its values, or remove it")
        elif not isinstance(node.value, list):
            raise node.error("an axis is a list; write it as [a, b], or move it to config")
        else:
            values = axes[prefix + name] = [nest(item) for item in node.value]
            if (index := first_repeat([item.plain() for item in values])) is not None:
                raise values[index].error("this value is given twice; remove one")
    return axes


def read_variants(section: Node) -> list[Variant]:
    try:
        names = check_names(section.value)
    except SettingError as error:
        raise section.value[error.key].error(str(error)) from None
    variants: list[Variant] = []
    known, shown = set(names.values()), _display_names(section, names)
    for written, name in names.items():
        node = section.section(written)
        against = variants[0].name if variants else None
        if given := node.value.get("against"):
            against = normal_name(str(given.value))
            if against == name or against not in known:
                remedy = suggest(against, (other for other in names.values() if other != name))
                raise given.error(f"there is no other variant of this name; {remedy}")
        settings = {key: v for key, v in node.value.items() if key not in _OWN_KEYS}
        only = node.section("only").value
        own = nest(Node(settings, node.place))
        variants.append(Variant(name, own, against, only, shown.get(name)))
    return variants or [Variant(DEFAULT_VARIANT, section, None, {})]


def _display_names(section: Node, names: Mapping[str, str]) -> dict[str, str]:
    given = {n: node for w, n in names.items() if (node := section.section(w).value.get("as"))}
    shown = {name: name for name in names.values() if name not in given}
    for name, node in given.items():
        if not isinstance(node.value, str):
            raise node.error('expected text; write it as "KD-SiMT (ours)"')
        try:
            text = check_name(node.value)
        except ValueError as error:
            raise node.error(str(error)) from None
        if shown.setdefault(text, name) != name:
            raise node.error(f"{shown[text]} is shown under this name too; choose another")
    return {name: text for text, name in shown.items() if name in given}


def expand(
    config: Node,
    axes: Mapping[str, list[Node]],
    variants: list[Variant],
    with_defaults: Callable[[Node], dict[str, Any]],
) -> list[Cell]:
    """`with_defaults` gives all the settings of a config, for `only` on a key that nobody wrote."""
    if (count := math.prod(map(len, axes.values())) * len(variants)) > MOST_CELLS:
        longest = max(axes.values(), key=len, default=[variants[-1].settings])[0]
        raise InputError(
            f"{longest.place.origin}: the grid and the variants make "
            f"{f'{count:,}' if count < 10**15 else 'countless'} cells, and a sweep may have "
            f"{MOST_CELLS:,}; move axes to search.space, or split the sweep"
        )
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    cells: dict[str, Cell] = {}
    for variant in variants:
        own: dict[str, Cell] = {}
        for number, point in enumerate(grid):
            on_grid = _apply(config, point)
            if all(_allows(k, v, on_grid, with_defaults) for k, v in _conditions(variant)):
                cell = _cell(config, _collapse(point, axes, variant), variant)
                content = json.dumps(cell.config.plain(), sort_keys=True, default=str)
                own.setdefault(content, cell).covers.add(number)
        if not own:
            raise next(iter(variant.only.values())).error(
                f"no point of the grid matches, so {variant.name} would not run; list a value "
                "that the grid has"
            )
        _check_conditions(
            variant, [_apply(config, p) for p in grid] if variant.only else [], with_defaults
        )
        for cell in own.values():
            if cells.setdefault(cell.name, cell) is not cell:
                raise next(iter(axes.values()))[0].error(
                    f"two cells would be named {cell.name}; give each value of an axis once"
                )
    return list(cells.values())


def _cell(config: Node, point: Mapping[str, Node], variant: Variant) -> Cell:
    merged = merge(_apply(config, point), variant.settings)
    final, own = flatten(merged.plain()), flatten(variant.settings.plain())
    in_force = {
        key: value
        for key, value in flatten({axis: node.plain() for axis, node in point.items()}).items()
        if _lookup(own, key) is _UNSET and _lookup(final, key) == value
    }
    return Cell(variant, in_force, merged)


def _apply(config: Node, point: Mapping[str, Node]) -> Node:
    for key in sorted(point, key=merge_order):
        config = merge(config, at_key(key, point[key]))
    return config


def _collapse(
    point: Mapping[str, Node], axes: Mapping[str, list[Node]], variant: Variant
) -> dict[str, Node]:
    """The point without the axes that the variant sets, as a value or by their type."""
    own, kept = flatten(variant.settings.plain()), dict(point)
    for axis, values in axes.items():
        if (chosen := _lookup(own, axis)) is _UNSET:
            continue
        kept.pop(axis, None)
        if axis.endswith(".type"):
            # The axes beside a type describe the types on the grid, and no other.
            if same := [node for node in values if node.value == chosen]:
                kept[axis] = same[0]
            else:
                kept = {k: v for k, v in kept.items() if not k.startswith(axis[: -len("type")])}
    return kept


def _conditions(variant: Variant) -> Iterator[tuple[str, Node]]:
    pending = list(variant.only.items())
    while pending:
        key, node = pending.pop()
        if node.is_mapping:
            pending += [(f"{key}.{name}", child) for name, child in node.value.items()]
        else:
            yield key, node


def _check_conditions(
    variant: Variant, grid: list[Node], with_defaults: Callable[[Node], dict[str, Any]]
) -> None:
    """A value that no point has is a slip, and would silently leave rows out of the tables."""
    for key, allowed in _conditions(variant):
        for value in allowed.value if isinstance(allowed.value, list) else ():
            if not any(_allows(key, Node([value], value.place), p, with_defaults) for p in grid):
                raise value.error("no point of the grid has this value; correct it, or remove it")


def _allows(
    key: str, allowed: Node, on_grid: Node, with_defaults: Callable[[Node], dict[str, Any]]
) -> bool:
    node = on_grid.get(key)
    written = flatten(node.plain(), key) if node else with_defaults(on_grid)
    for value in allowed.value if isinstance(allowed.value, list) else [allowed]:
        wanted = flatten(nest(value).plain(), key)
        if all(_lookup(written, name) == item for name, item in wanted.items()):
            return True
    return False


def _lookup(flat: Mapping[str, Any], key: str) -> Any:
    """A bare name and `{type: name}` are the same."""
    spellings = (key, f"{key}.type", key.removesuffix(".type"))
    return next((flat[name] for name in spellings if name in flat), _UNSET)
