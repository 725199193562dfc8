"""The settings of the attribution term, and of a user's own."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializeAsAny

from simtune.recipe import Settings
from simtune_trainables.limits import MOST_STEPS
from simtune_trainables.plugins import any_plugin

Baseline = Literal["auto", "padding", "zero"]
"""x′. `auto` is the padding piece's vector, and zero for T5."""


class AttributionTerm(Settings):
    weight: float = Field(default=0.3, ge=0)
    steps: Annotated[int, Field(ge=1, le=MOST_STEPS)] | Literal["all"] = 1
    """How many target positions of each sentence an update samples."""
    baseline: Baseline = "auto"

    def effective(self) -> dict[str, Any]:
        """What to add to a training's settings: nothing at all for λ = 0."""
        return {"attribution": self.model_dump()} if self.weight else {}


class LossSettings(Settings):
    type: str
    weight: float = Field(default=1.0, ge=0)


AnyLoss = SerializeAsAny[Annotated[LossSettings, any_plugin(LossSettings)]]
