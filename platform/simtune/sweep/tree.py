"""Settings as a tree whose every value remembers where it was written."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simtune.credentials import redact
from simtune.errors import InputError

PRIVATE_SECTIONS = ("runtime_env", "tracking")
"""Sections whose values may be credentials, which no message shows."""


@dataclass(frozen=True)
class Place:
    origin: str
    """FILE:LINE, or the option on the command line."""
    key: str = ""
    folder: Path | None = None
    """That of the file. Without one, a path is relative to the sweep's own file."""

    def below(self, *parts: object) -> Place:
        return replace(self, key=".".join(filter(None, [self.key, *map(str, parts)])))


@dataclass(frozen=True)
class Node:
    value: Any
    """A scalar, a list of nodes, or a dict of nodes."""
    place: Place

    @staticmethod
    def of(value: Any, place: Place) -> Node:
        if isinstance(value, Mapping):
            return Node({str(key): Node.of(v, place.below(key)) for key, v in value.items()}, place)
        if isinstance(value, list | tuple):
            return Node([Node.of(item, place) for item in value], place)
        return Node(value, place)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def leaves(self) -> Iterator[Node]:
        """All values below this one that are not mappings."""
        if self.is_mapping:
            for child in self.value.values():
                yield from child.leaves()
        else:
            yield self

    def scalars(self) -> Iterator[Node]:
        """All values below this one that are neither mappings nor lists."""
        for leaf in self.leaves():
            if isinstance(leaf.value, list):
                yield from (scalar for item in leaf.value for scalar in item.scalars())
            else:
                yield leaf

    def texts(self) -> Iterator[Node]:
        return (scalar for scalar in self.scalars() if isinstance(scalar.value, str))

    def replacing(self, texts: Mapping[str, str]) -> Node:
        """The same tree, with other texts in place of these."""
        if isinstance(self.value, dict):
            return Node({key: n.replacing(texts) for key, n in self.value.items()}, self.place)
        if isinstance(self.value, list):
            return Node([node.replacing(texts) for node in self.value], self.place)
        return Node(texts.get(self.value, self.value), self.place)

    def section(self, key: str) -> Node:
        """The mapping under `key`, which is empty if the key is absent or has no value."""
        node: Node = self.value.get(key, Node(None, self.place.below(key)))
        if node.value is None:
            return Node({}, node.place)
        if not node.is_mapping:
            raise node.error("expected a mapping; write it as {key: value}")
        return node

    def get(self, dotted: str) -> Node | None:
        node, rest = self.nearest(dotted.split("."))
        return None if rest else node

    def nearest(self, path: Iterable[str | int]) -> tuple[Node, list[str | int]]:
        """Follow a path as far as it leads, and return the rest of it too."""
        node, rest = self, list(path)
        while rest:
            if isinstance(node.value, dict) and rest[0] in node.value:
                node = node.value[rest.pop(0)]
            elif isinstance(node.value, list) and rest[0] in range(len(node.value)):
                node = node.value[int(rest.pop(0))]
            else:
                break
        return node, rest

    def message(self, problem: str) -> str:
        if not self.place.key:
            return f"{self.place.origin}: {problem}"
        section, *below = self.place.key.split(".")
        if section in PRIVATE_SECTIONS and below != ["py_modules"]:
            return f"{self.place.origin}: {self.place.key}: {problem}"
        shown = redact(json.dumps(self.plain(), ensure_ascii=False, default=str))
        shown = shown if len(shown) <= 70 else f"{shown[:67]}..."
        return f"{self.place.origin}: {self.place.key} = {shown}: {problem}"

    def error(self, problem: str) -> InputError:
        return InputError(self.message(problem))


def at_key(dotted: str, node: Node) -> Node:
    """The tree that holds just `node`, under a dotted key."""
    for part in reversed(dotted.split(".")):
        node = Node({part: node}, node.place)
    return node


def nest(node: Node) -> Node:
    """Expand dotted keys, so that `a.b: 1` is `a: {b: 1}`."""
    if not node.is_mapping:
        return node
    result = Node({}, node.place)
    for key, child in node.value.items():
        result = _join(result, at_key(key, nest(child)))
    return result


def _join(first: Node, second: Node) -> Node:
    if not (first.is_mapping or second.is_mapping):
        raise second.error(f"given twice, first at {first.place.origin}; keep one")
    joined = dict(_as_mapping(first))
    for key, child in _as_mapping(second).items():
        joined[key] = _join(joined[key], child) if key in joined else child
    return Node(joined, first.place)


def _as_mapping(node: Node) -> dict[str, Node]:
    """Where a mapping is expected, a bare name is short for `{type: name}`."""
    if isinstance(node.value, dict):
        return node.value
    if not isinstance(node.value, str):
        raise node.error("this key also has keys below it; keep either the value or those")
    return {"type": node}


def merge(base: Node, over: Node) -> Node:
    """Mappings merge key by key, unless `over` changes their `type`. All else is replaced."""
    typed = base.is_mapping and "type" in base.value
    if over.is_mapping and not over.value and base.value is not None:
        return base
    if not (
        (over.is_mapping and isinstance(base.value, dict | str))
        or (typed and isinstance(over.value, str))
    ):
        return over
    merged, changes = dict(_as_mapping(base)), _as_mapping(over)
    if "type" in merged and "type" in changes and merged["type"].value != changes["type"].value:
        return over
    for key, child in changes.items():
        merged[key] = merge(merged[key], child) if key in merged else child
    return Node(merged, base.place)


def merge_order(dotted: str) -> int:
    """Whole mappings and types are merged first, or a changed type would wipe out its siblings."""
    return dotted.removesuffix(".type").count(".")


def flatten(value: Any, prefix: str = "") -> dict[str, Any]:
    """Plain nested mappings as one with dotted keys."""
    if not isinstance(value, Mapping):
        return {prefix: value}
    parts = (flatten(item, f"{prefix}.{key}" if prefix else key) for key, item in value.items())
    return {key: item for part in parts for key, item in part.items()}


def first_repeat(values: Iterable[Any]) -> int | None:
    """The index of the first plain value that equals an earlier one."""
    seen = set()
    for index, value in enumerate(map(_frozen, values)):
        if value in seen:
            return index
        seen.add(value)
    return None


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
