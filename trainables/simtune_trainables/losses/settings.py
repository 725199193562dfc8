"""The settings of the attribution term, and of a user's own."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, SerializeAsAny, ValidationInfo

from simtune.recipe import Settings, UnknownSetting
from simtune_trainables.plugins import plugin_settings

Baseline = Literal["auto", "padding", "zero"]
"""x′. `auto` is the padding piece's vector, and zero for T5."""


class AttributionTerm(Settings):
    weight: float = Field(default=0.3, ge=0)
    steps: Annotated[int, Field(ge=1)] | Literal["all"] = 1
    """How many target positions of each sentence an update samples."""
    baseline: Baseline = "auto"

    def effective(self) -> dict[str, Any]:
        """What to add to a training's settings: nothing at all for λ = 0."""
        return {"attribution": self.model_dump()} if self.weight else {}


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
