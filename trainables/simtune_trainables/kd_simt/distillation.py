"""The `kd` section of a config, and those of its settings that reach a training."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from simtune._shared import Context, suggest
from simtune.recipe import SettingError, Settings
from simtune_trainables.data.splits import as_list
from simtune_trainables.limits import MOST_WAIT
from simtune_trainables.losses.settings import AnyLoss
from simtune_trainables.models.reference import ModelReference
from simtune_trainables.stages import Fields, optional

_TEACHERS = ("joint", "frozen", "base")
_THIRDS = {"lower": 1, "middle": 2, "top": 3}


def _check_layers(given: Any) -> tuple[int | str, ...]:
    layers = as_list(given)
    for layer in layers:
        if not (type(layer) is int and layer >= 1) and str(layer) not in _THIRDS:
            raise ValueError(f"{layer} is not a layer; count from 1, or use lower, middle or top")
    return tuple(layers)


Layers = Annotated[tuple[int | str, ...], BeforeValidator(_check_layers)]


def layer_numbers(layers: Sequence[int | str], depth: int) -> list[int]:
    """The layers as sorted numbers from 1. Two names for one layer count once."""
    return sorted(
        {n if isinstance(n, int) else max(1, round(depth * _THIRDS[n] / 3)) for n in layers}
    )


def each_layer(chosen: Sequence[int | str], depth: int | None) -> dict[str, bool]:
    """From the bottom up, whether it is chosen. Without a depth, names cannot become numbers."""
    numbers = range(1, depth + 1) if depth else sorted(n for n in chosen if isinstance(n, int))
    return {str(layer): layer in chosen for layer in (*numbers, *(() if depth else _THIRDS))}


class Distillation(Settings):
    enabled: bool = True
    teacher: Literal["joint", "frozen", "base"] | ModelReference = "joint"
    hrd_weight: float = Field(default=0.1, ge=0)
    opd_weight: float = Field(default=1.0, ge=0)
    hrd_encoder: bool = True
    hrd_decoder: bool = True
    opd: bool = True
    layers: Layers = ("lower", "middle", "top")
    decoder_layers: Layers | None = None
    temperature: float = Field(default=1.0, gt=0)
    delay: float = Field(default=0.0, ge=0, lt=1)
    ramp: float = Field(default=0.0, ge=0, le=1)
    teacher_gradient: bool = False
    """Whether the distillation terms also train a joint teacher."""
    losses: dict[str, AnyLoss] = {}  # noqa: RUF012 (pydantic copies defaults)
    sequence: float = optional(0.0, ge=0, le=1)
    """The share of the training targets that the teacher's translations replace."""
    sequence_wait: int | None = optional(ge=1, le=MOST_WAIT)
    """The k of wait-k under which the teacher makes them."""

    @field_validator("teacher", mode="wrap")
    @classmethod
    def _choose_teacher(cls, given: Any, handler: Any, info: ValidationInfo) -> Any:
        """Left to the union, pydantic would give the faults of both forms."""
        if isinstance(given, Mapping):
            return ModelReference.model_validate(given, context=info.context)
        if given not in _TEACHERS and not isinstance(given, ModelReference):
            raise ValueError(
                f"unknown teacher; {suggest(given, _TEACHERS)} Another model is written as "
                "{huggingface: NAME} or {model: ID}"
            )
        return given

    @model_validator(mode="after")
    def _check_share(self, info: ValidationInfo) -> Self:
        """A share of 0 is how an ablation switches it off."""
        given = "sequence" in self.model_fields_set or "kd.sequence" in Context.of(info).searched
        if self.enabled and self.sequence_wait and not given:
            raise SettingError(
                "sequence_wait",
                "this says how the teacher translates, and kd.sequence how many targets it "
                "replaces; set that too, such as to 1",
            )
        return self

    @model_serializer(mode="wrap")
    def _hide_what_is_off(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Or a baseline would be listed, and plotted, with λs that it never used."""
        return dump(self) if self.enabled else {"enabled": False}


class Hrd(Fields):
    weight: float
    encoder: list[int | str] = optional([])
    decoder: list[int | str] = optional([])
    """A base's layers stay as they were named, since a key must not wait for its depth."""


class Opd(Fields):
    weight: float
    temperature: float


class Terms(Fields):
    """The settings of distillation that have an effect."""

    teacher: Literal["joint", "frozen", "base"]
    """Any other model is `frozen`, and an input of the training."""
    hrd: Hrd | None = optional()
    opd: Opd | None = optional()
    losses: dict[str, AnyLoss] = optional({})
    delay: float | None = optional()
    ramp: float | None = optional()
    teacher_gradient: bool = optional(False)
