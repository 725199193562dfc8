"""What each stage sets aside on its node: the `resources` section of a sweep."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from simtune.recipe import Stage
from simtune.settings import Settings


class Need(NamedTuple):
    """Amounts that a stage holds, or that a node has. Memory is in GiB."""

    cpu: float = 0
    gpu: float = 0
    memory: float = 0

    def holds(self, need: Need) -> int:
        """How many of those fit into this."""
        pairs = zip(self, need, strict=True)
        return min(max(0, math.floor(have / asked + 1e-9)) for have, asked in pairs if asked)

    def without(self, need: Need, times: int = 1) -> Need:
        return Need(*(have - times * asked for have, asked in zip(self, need, strict=True)))


def _whole_above_one(cpu: float) -> float:
    if cpu > 1 and cpu % 1:
        raise ValueError("Ray has no fractions above 1; use a whole number")
    return cpu


_Cpu = Annotated[float, Field(gt=0), AfterValidator(_whole_above_one)]
_Gpu = Annotated[float, Field(ge=0, le=1)]


class KindResources(Settings):
    cpu: _Cpu | None = None
    gpu: _Gpu | None = None
    memory: float | None = Field(default=None, ge=0)


class Resources(Settings):
    """Any further key is a kind of stage, with amounts of its own."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, KindResources]

    cpu: _Cpu = 1
    gpu: _Gpu = 0
    memory: float | None = Field(default=None, ge=0)
    parallel: int | None = Field(default=None, ge=1)
    """How many stages to ask Ray for at once. By default, as many as fit on its nodes."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            kinds = {key for key, value in given.items() if isinstance(value, Mapping)}
            cls._check_values({k: v for k, v in given.items() if k not in kinds})
        return given

    @property
    def kinds(self) -> Mapping[str, KindResources]:
        return self.__pydantic_extra__

    def of(self, stage: Stage) -> Need:
        """The sweep's own amounts are sized for trainings, so what runs beside those gets less."""
        own = self.kinds.get(stage.kind, KindResources())
        with_gpus = self.gpu or any(kind.gpu for kind in self.kinds.values())
        beside = with_gpus and not (stage.gpu or stage.training)
        usual = Need(min(1, self.cpu) if beside else self.cpu, self.gpu, stage.memory)
        if not beside and self.memory is not None:
            usual = usual._replace(memory=self.memory)
        need = usual._replace(**own.model_dump(exclude_none=True))
        return need if stage.gpu else need._replace(gpu=0)
