"""The dimensions of a search space."""

import itertools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field, model_validator

from simtune.settings import Context, SettingError, Settings
from simtune.sweep.tree import Node, at_key, first_repeat, nest
from simtune.sweep.validate import validate


@dataclass(frozen=True)
class Dimension(ABC):
    key: str
    node: Node

    def setting(self, value: Any) -> Node:
        """A config that sets this key, and whose errors point to the space."""
        listed = self.node.get("values") or self.node.get("subset") or self.node
        place = replace(self.node.place, folder=listed.place.folder)  # `--set` may have listed them
        return at_key(self.key, nest(Node.of(value, place)))

    @abstractmethod
    def extremes(self) -> list[Any]:
        """A few values which, if a recipe accepts them, vouch for the rest."""

    @abstractmethod
    def sample(self, rng: random.Random) -> Any: ...

    @abstractmethod
    def contains(self, value: Any) -> bool: ...

    @abstractmethod
    def distance(self, first: Any, second: Any) -> float:
        """From 0 to 1."""

    @abstractmethod
    def all_values(self) -> Iterable[Any] | None:
        """None if they cannot be listed. There may be too many to hold."""


@dataclass(frozen=True)
class Range(Dimension):
    low: float
    high: float
    log: bool
    whole: bool = False

    def of_whole_numbers(self) -> "Range":
        return replace(self, low=int(self.low), high=int(self.high), whole=True)

    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def sample(self, rng: random.Random) -> float:
        if self.whole:
            return rng.randint(int(self.low), int(self.high))
        if self.log:
            return math.exp(rng.uniform(math.log(self.low), math.log(self.high)))
        return rng.uniform(self.low, self.high)

    def contains(self, value: Any) -> bool:
        number = type(value) in (int, float) and not (self.whole and value % 1)
        return number and self.low <= value <= self.high

    def distance(self, first: Any, second: Any) -> float:
        scale = math.log if self.log else float
        return abs(scale(first) - scale(second)) / (scale(self.high) - scale(self.low) or 1)

    def all_values(self) -> Iterable[Any] | None:
        return range(int(self.low), int(self.high) + 1) if self.whole else None


@dataclass(frozen=True)
class Values(Dimension):
    values: tuple[Any, ...]

    def extremes(self) -> list[Any]:
        return list(self.values)

    def sample(self, rng: random.Random) -> Any:
        return rng.choice(self.values)

    def contains(self, value: Any) -> bool:
        return value in self.values

    def distance(self, first: Any, second: Any) -> float:
        return float(first != second)

    def all_values(self) -> Iterable[Any]:
        return self.values


@dataclass(frozen=True)
class Subset(Dimension):
    """Any selection of the items, as a list."""

    items: tuple[Any, ...]
    empty: bool = False
    """Whether none of them is a selection too."""

    def extremes(self) -> list[Any]:
        return [list(self.items), *([item] for item in self.items), *[[]] * self.empty]

    def sample(self, rng: random.Random) -> list[Any]:
        bits = rng.randrange(0 if self.empty else 1, 2 ** len(self.items))
        return [item for index, item in enumerate(self.items) if bits >> index & 1]

    def contains(self, value: Any) -> bool:
        if not isinstance(value, list):
            return False
        return all(item in self.items for item in value) if value else self.empty

    def distance(self, first: Any, second: Any) -> float:
        return sum((item in first) != (item in second) for item in self.items) / len(self.items)

    def all_values(self) -> Iterable[Any]:
        sizes = [*range(1, len(self.items) + 1), *[0] * self.empty]
        return (list(chosen) for n in sizes for chosen in itertools.combinations(self.items, n))


class _Written(Settings):
    low: float | None = None
    high: float | None = None
    log: bool = False
    values: tuple[Any, ...] | None = Field(default=None, min_length=1)
    subset: tuple[Any, ...] | None = Field(default=None, min_length=1)
    empty: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if "empty" in given and self.subset is None:
            raise SettingError("empty", "only a subset takes this; among values, list [] itself")
        given.discard("empty")
        if given not in ({"values"}, {"subset"}, {"low", "high"}, {"low", "high", "log"}):
            raise ValueError("write {low: A, high: B}, {values: [...]} or {subset: [...]}")
        items = self.values or self.subset or ()
        if first_repeat(items) is not None:
            raise ValueError("a value is given twice; remove one")
        if self.low is not None and self.high is not None:
            if self.low > self.high:
                raise ValueError("the bounds are reversed; swap low and high")
            if self.log and self.low <= 0:
                raise SettingError(
                    "low", "a log range needs low > 0; bounds are values, not exponents: try 1e-4"
                )
        return self


def read_space(section: Node, prefix: str = "") -> list[Dimension]:
    dimensions: list[Dimension] = []
    for name, node in section.value.items():
        key = prefix + name
        if not node.is_mapping:
            raise node.error("write {low: A, high: B}, {values: [...]} or {subset: [...]}")
        if node.value and all(child.is_mapping for child in node.value.values()):
            dimensions += read_space(node, f"{key}.")
            continue
        written = validate(_Written, node, Context())
        if written.low is not None and written.high is not None:
            dimensions.append(Range(key, node, written.low, written.high, written.log))
        elif written.values:
            dimensions.append(Values(key, node, written.values))
        else:
            dimensions.append(Subset(key, node, written.subset or (), written.empty))
    if (index := first_repeat(dimension.key for dimension in dimensions)) is not None:
        raise dimensions[index].node.error("given twice; keep one")
    return dimensions
