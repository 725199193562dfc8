"""The config of the `attribution` recipe."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from simtune.recipe import SettingError, Settings
from simtune_trainables.kd_simt.settings import KDSettings, ModelData, over
from simtune_trainables.limits import MOST_UPDATES
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.adapter import AnyAdapter
from simtune_trainables.models.reference import ModelReference, check_marker
from simtune_trainables.policies.settings import PolicySettings
from simtune_trainables.rules.catalogue import AnyRule, check_driven
from simtune_trainables.stages import optional
from simtune_trainables.training.settings import Train
from simtune_trainables.training.warm_start import Changes, usual_training


class Base(ModelReference):
    kd_simt: KDSettings | None = None
    """A model to train first. It inherits `data`."""
    seed: int | None = Field(default=None, ge=0)
    """Train it once, with this seed. By default each seed of the sweep has its own."""

    def _origins(self) -> tuple[str, ...]:
        return (*super()._origins(), "kd_simt")

    @model_validator(mode="after")
    def _check_seed(self) -> Self:
        if self.seed is not None and self.kd_simt is None:
            raise SettingError("seed", "only a kd_simt base is trained here; remove this")
        if self.kd_simt and self.kd_simt.test_policy:
            raise SettingError("kd_simt.test_policy", "this drives no base; put it beside `base`")
        return self

    @property
    def policy(self) -> PolicySettings:
        return self.kd_simt.policy if self.kd_simt else super().policy


class FineTuning(Train):
    updates: int = Field(ge=0, le=MOST_UPDATES)
    """With 0, the model is the untouched base."""
    valid_sentences: int = Field(default=200, ge=1)
    epochs: int | None = Field(default=None, ge=1, le=MOST_UPDATES)
    """Stop after so many passes over the corpus, if that comes before `updates`."""

    def effective(self) -> dict[str, Any]:
        """What follows from the number of updates must wait until an epoch's length is known."""
        return (
            self.model_dump(mode="json", exclude={"keep_last"})
            if self.epochs
            else super().effective()
        )


class AttributionSettings(Settings):
    data: ModelData
    base: Base
    adapter: AnyAdapter | None = optional()
    model: Changes = Changes()
    train: FineTuning
    attribution: AttributionTerm = AttributionTerm()
    test_policy: AnyRule | None = optional()

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not (isinstance(given, Mapping) and isinstance(base := given.get("base"), Mapping)):
            return given
        filled = {**given, "train": over(usual_training(given), given.get("train", {}))}
        inline, data = base.get("kd_simt"), given.get("data")
        if isinstance(inline, Mapping) and isinstance(data, Mapping):
            filled["base"] = {
                **base,
                "kd_simt": {**inline, "data": over(data, inline.get("data", {}))},
            }
        return filled

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        """A base that reads other languages, or other pieces, would quietly translate badly."""
        if (inline := self.base.kd_simt) is None:
            self.base.check_text(self.data, "base")
        elif list(inline.data.languages) != list(self.data.languages):
            raise SettingError(
                "data.source",
                "the base translates {} to {}; use those".format(*inline.data.languages),
            )
        else:
            check_marker(inline.data.marker, self.data, "base")
        return self

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.test_policy:
            inline, stored = self.base.kd_simt, self.base.described
            layers = stored.section.get("decoder_layers") if stored else None
            layers = inline.depths().get("decoder") if inline else layers
            check_driven(self.test_policy, self.base.policy, layers)
        return self
