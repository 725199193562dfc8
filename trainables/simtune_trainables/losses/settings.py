"""The settings of a user's own loss term."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, PlainValidator, SerializeAsAny, ValidationInfo

from simtune.recipe import Settings, UnknownSetting
from simtune_trainables.plugins import plugin_settings


class LossSettings(Settings):
    type: str
    weight: float = Field(default=1.0, ge=0)


def _choose(given: Any, info: ValidationInfo) -> LossSettings:
    values = {"type": given} if isinstance(given, str) else given
    if not isinstance(values, Mapping) or not isinstance(values.get("type"), str):
        # Unknown rather than wrong: a search over one variant's term then passes the others by.
        raise UnknownSetting("type", "missing; write the term as {type: module:Class, weight: 1}")
    kind = plugin_settings(values["type"], LossSettings)
    return kind.model_validate(values, context=info.context)


AnyLoss = SerializeAsAny[Annotated[LossSettings, PlainValidator(_choose)]]
