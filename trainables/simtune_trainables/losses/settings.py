"""The settings of the terms that can join a policy's own loss."""

from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from simtune.recipe import Settings
from simtune_trainables.limits import MOST_STEPS
from simtune_trainables.networks.settings import Baseline
from simtune_trainables.plugins import any_plugin


class AttributionTerm(Settings):
    weight: float = Field(default=0.3, ge=0)
    steps: Annotated[int, Field(ge=1, le=MOST_STEPS)] | Literal["all"] = 1
    """How many target positions of each sentence an update samples."""
    baseline: Baseline = "auto"

    def is_on(self, share: float) -> bool:
        """At this share of the training."""
        return True


class LossSettings(Settings):
    type: str
    weight: float = Field(default=1.0, ge=0)


AnyLoss = SerializeAsAny[Annotated[LossSettings, any_plugin(LossSettings)]]
