"""A stored model's config as its sweep wrote it, without the defaults that the recipe filled in."""

import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from simtune.errors import InputError
from simtune.store.records import ModelRecord, SweepRecord
from simtune.sweep.cells import DEFAULT_VARIANT, Cell, expand, read_axes, read_variants
from simtune.sweep.tree import Node, Place, at_key, merge, merge_order, nest


def tree(value: Any) -> Node:
    return Node.of(value, Place("sweep"))


def texts(value: Any) -> Iterator[str]:
    """All its keys, and all its values that are text."""
    if isinstance(value, Mapping):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        yield from (text for item in value for text in texts(item))
    elif isinstance(value, str):
        yield value


def as_yaml(sections: Mapping[str, Any]) -> str:
    """A list of plain values takes one line."""

    def styled(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: styled(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = CommentedSeq(map(styled, value))
        if not any(isinstance(item, list | dict) for item in items):
            items.fa.set_flow_style()
        return items

    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.dump(styled(sections), text)
    return text.getvalue()


def cells_of(sections: Mapping[str, Any]) -> list[Cell]:
    """With those that an `only` leaves out, since it takes the recipe to tell which they are."""
    with contextlib.suppress(InputError):  # an earlier release may have allowed more
        root = tree(sections)
        variants = [replace(each, only={}) for each in read_variants(root.section("variants"))]
        axes = read_axes(nest(root.section("grid")))
        return expand(nest(root.section("config")), axes, variants, lambda config: {})
    return []


class Written:
    def __init__(self, record: SweepRecord) -> None:
        self._record = record
        self.variants: dict[str, Any] = record.sweep.get("variants") or self._standard_variants()
        self._cells = {c.name: c for c in cells_of(record.sweep | {"variants": self.variants})}

    def _standard_variants(self) -> dict[str, Any]:
        """The record has what a recipe's own variants set only in the `params` of final models."""
        cells, found = {cell.name: cell for cell in self._record.cells}, {}
        for model in (m for m in self._record.finals if m.variant != DEFAULT_VARIANT):
            cell = cells[model.cell]
            own = {
                k: v for k, v in model.params.items() if k.removesuffix(".type") not in cell.point
            }
            found[model.variant] = own | ({"against": cell.against} if cell.against else {})
        return found

    def with_searched(self, config: Node, model: ModelRecord) -> Node:
        """With the values that the search gave this model."""
        keys = sorted((key for key in self._record.space if key in model.params), key=merge_order)
        values = (at_key(key, nest(tree(model.params[key]))) for key in keys)
        return functools.reduce(merge, values, config)

    def config(self, model: ModelRecord) -> dict[str, Any]:
        """Its paths are still as they were written. If its cell is not known, all its settings."""
        if (cell := self._cells.get(model.cell)) is None:
            return model.settings
        config = cell.config
        if not any(model is final for final in self._record.finals):
            config = merge(config, nest(tree(self._record.sweep).section("search").section("at")))
        return dict(self.with_searched(config, model).plain())


def with_whole_paths(written: Any, settings: Any, found: dict[str, str]) -> Any:
    """Each path as the recipe has located it in `settings`. These are also added to `found`."""
    if isinstance(written, Mapping):
        below = settings if isinstance(settings, Mapping) else {}
        return {k: with_whole_paths(v, below.get(k, settings), found) for k, v in written.items()}
    if isinstance(written, list):
        paired = isinstance(settings, list) and len(settings) == len(written)
        pairs = zip(written, settings if paired else [settings] * len(written), strict=True)
        return [with_whole_paths(item, beside, found) for item, beside in pairs]
    values = [node.value for node in tree(settings).texts()] if isinstance(written, str) else []
    paths = [value for value in values if value.startswith(os.sep)]
    if not paths or (written in values and written not in paths):
        return written
    # A recipe may move a value, as from `test` to `test.test`, and a link changes a path's start.
    path = max(paths, key=lambda path: _common_end(path, written))
    if not (path == settings or _common_end(path, written)):
        return written
    found[written] = path
    return path


def _common_end(path: str, written: str) -> int:
    pairs = zip(reversed(Path(path).parts), reversed(Path(written).parts), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
