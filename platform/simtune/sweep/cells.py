"""Expand the grid and the variants into cells."""

import itertools
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simtune.errors import suggest
from simtune.sweep.tree import Node, at_key, flatten, merge, nest

DEFAULT_VARIANT = "default"


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Node
    against: str | None
    only: Mapping[str, Node]


@dataclass(frozen=True, eq=False)
class Cell:
    """One variant at one point of the grid."""

    variant: Variant
    point: Mapping[str, Any]
    """A value for each axis that the variant has not collapsed."""
    config: Node

    @property
    def name(self) -> str:
        return self.label()

    @property
    def params(self) -> dict[str, Any]:
        """What the grid and the variant set, and is still in force."""
        return {
            key: node.plain()
            for key in flatten(self.point) | flatten(self.variant.settings.plain())
            if (node := self.config.get(key)) is not None
        }

    def point_label(self, without: Collection[str] = ()) -> str:
        parts = (
            f"{key.removesuffix('.type')}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in flatten(self.point).items()
            if key not in without
        )
        return ",".join(parts)

    def label(self, without: Collection[str] = ()) -> str:
        return "/".join(filter(None, [self.variant.name, self.point_label(without)]))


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
            for index, item in enumerate(values):
                if item.plain() in (earlier.plain() for earlier in values[:index]):
                    raise item.error("this value is given twice; remove one")
    return axes


def read_variants(section: Node) -> list[Variant]:
    variants: list[Variant] = []
    for name in section.value:
        node = section.section(name)
        against = variants[0].name if variants else None
        if given := node.value.get("against"):
            against, others = str(given.value), [n for n in section.value if n != name]
            if against not in others:
                raise given.error(
                    f"there is no other variant of this name; {suggest(against, others)}"
                )
        settings = {key: v for key, v in node.value.items() if key not in ("against", "only")}
        only = node.section("only").value
        variants.append(Variant(name, nest(Node(settings, node.place)), against, only))
    return variants or [Variant(DEFAULT_VARIANT, section, None, {})]


def expand(
    config: Node,
    axes: Mapping[str, list[Node]],
    variants: list[Variant],
    with_defaults: Callable[[Node], dict[str, Any]],
) -> list[Cell]:
    """`with_defaults` gives all the settings of a config, for `only` on a key that nobody wrote."""
    cells: list[Cell] = []
    for variant in variants:
        own: dict[str, Cell] = {}
        collapsed = {
            key for key, values in axes.items() if _collapses(config, key, values, variant)
        }
        for point, on_grid in _points(config, axes):
            if all(_allows(k, v, on_grid, with_defaults) for k, v in _conditions(variant)):
                kept = {key: node for key, node in point.items() if key not in collapsed}
                merged = merge(_apply(config, kept), variant.settings)
                cell = Cell(variant, {key: node.plain() for key, node in kept.items()}, merged)
                own.setdefault(json.dumps(merged.plain(), sort_keys=True, default=str), cell)
        if not own:
            raise next(iter(variant.only.values())).error(
                f"no point of the grid matches, so {variant.name} would not run; list a value "
                "that the grid has"
            )
        cells += own.values()
    return cells


def _apply(config: Node, point: Mapping[str, Node]) -> Node:
    # Whole mappings and types go first, or a changed type would wipe out its sibling axes.
    for key in sorted(point, key=lambda key: key.removesuffix(".type").count(".")):
        config = merge(config, at_key(key, point[key]))
    return config


def _points(config: Node, axes: Mapping[str, list[Node]]) -> Iterator[tuple[dict[str, Node], Node]]:
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        yield point, _apply(config, point)


def _collapses(config: Node, axis: str, values: list[Node], variant: Variant) -> bool:
    """Whether the variant sets the axis's type, or leaves nothing of any of its values."""
    own = variant.settings.get(axis)
    if own and (not own.is_mapping or "type" in own.value):
        return True
    alone = merge(config, variant.settings).plain()
    if any(merge(_apply(config, {axis: v}), variant.settings).plain() != alone for v in values):
        return False
    return bool(variant.settings.get(axis.split(".")[0]))


def _conditions(variant: Variant) -> Iterator[tuple[str, Node]]:
    pending = list(variant.only.items())
    while pending:
        key, node = pending.pop()
        if node.is_mapping:
            pending += [(f"{key}.{name}", child) for name, child in node.value.items()]
        else:
            yield key, node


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
    return next((flat[name] for name in spellings if name in flat), None)
