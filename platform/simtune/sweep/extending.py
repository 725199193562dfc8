"""A sweep file with the files that it `extends`, and the one tree that they make."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.settings import located
from simtune.sweep.reader import parse_sweep, read_sweep_text, shipped_sweeps
from simtune.sweep.tree import Node, Place, merge, nest

_MERGED = ("config", "evaluate", "resources", "runtime_env")
_REPLACED_BY_KEY = ("search", "published")
_NOT_INHERITED = ("name", "extends")
"""Under the same name, one sweep would replace the other's results."""


@dataclass(frozen=True)
class Layer:
    """One sweep file."""

    path: Path
    """As messages name it."""
    content: str | Mapping[str, Any]
    """Its text, or a mapping that stands for it."""
    folder: Path
    """Where its relative paths start."""

    @staticmethod
    def read(path: Path) -> "Layer":
        return Layer(path, read_sweep_text(path), path.resolve().parent)

    def tree(self) -> Node:
        if isinstance(self.content, str):
            return parse_sweep(self.path, self.content, self.folder)
        return Node.of(self.content, Place(str(self.path), folder=self.folder))


def with_extended(own: Layer) -> list[Layer]:
    """The file itself, then the one that it extends, and so on."""
    layers = [own]
    while (given := layers[-1].tree().value.get("extends")) and given.value is not None:
        path = _find(given, layers[-1].folder)
        if path.resolve() in (layer.path.resolve() for layer in layers):
            loop = " extends ".join(each.name for each in (*(x.path for x in layers), path))
            raise given.error(f"this is a loop ({loop}); remove one `extends`")
        layers.append(Layer.read(path))
    return layers


def _find(given: Node, folder: Path) -> Path:
    if not isinstance(given.value, str):
        raise given.error("expected one file; write it as `extends: lab.yaml`")
    path = folder / os.path.expanduser(given.value)
    # Unlike Path's, this function takes a text that is no path for one that is not there.
    if os.path.isfile(path):  # noqa: PTH113
        return located(path)
    if shipped := shipped_sweeps().get(given.value):
        return shipped
    raise given.error(
        f"there is no file {path}; give a path relative to this file, or a shipped sweep's name"
    )


def sweep_tree(layers: Sequence[Layer]) -> Node:
    """The name is by default that of the first file."""
    root = functools.reduce(_extend, (layer.tree() for layer in reversed(layers)))
    name = Node(layers[0].path.stem, root.place.below("name"))
    return Node({"name": name} | root.value, root.place)


def _extend(base: Node, own: Node) -> Node:
    """What a sweep compares, such as its variants, is replaced whole, so that one file shows it."""
    sections = {k: v for k, v in base.value.items() if k not in _NOT_INHERITED} | own.value
    for key in filter(base.value.__contains__, own.value):
        if key in _MERGED:
            both = base.section(key), own.section(key)
            sections[key] = merge(*map(nest, both)) if key == "config" else merge(*both)
        elif key in _REPLACED_BY_KEY and own.value[key].is_mapping:
            sections[key] = Node(
                base.section(key).value | own.value[key].value, sections[key].place
            )
    return Node(sections, own.place)
