"""The `train` section of a config. The model's preset supplies the keys without a default."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, model_validator

from simtune.recipe import Cost, SettingError, Settings, Stage
from simtune_trainables.limits import MOST_UPDATES
from simtune_trainables.stages import Input, StageSpec, optional

_Beta = Annotated[float, Field(ge=0, lt=1)]
_DECIDING_TIME = {"batch_tokens", "accumulate", "precision", "compile", "valid_sentences"}
_DECIDING_TIME |= {"validate_every", "patience", "epochs"}


class Train(Settings):
    updates: int = Field(ge=1, le=MOST_UPDATES)
    batch_tokens: int = Field(ge=1, le=1_000_000)
    """Sentences times the longest side, padding included."""
    accumulate: int = Field(default=1, ge=1, le=10_000)
    """Batches in one update."""
    lr: float = Field(gt=0)
    schedule: Literal["linear", "inverse_sqrt"]
    warmup: int | None = Field(default=None, ge=0)
    """By default a tenth of the updates."""
    betas: tuple[_Beta, _Beta] = (0.9, 0.98)
    weight_decay: float = Field(default=1e-4, ge=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    clip: float = Field(default=0, ge=0)
    """The largest gradient norm, or 0 for no clipping."""
    precision: Literal["auto", "float32", "bf16"] = "auto"
    validate_every: int | None = Field(default=None, ge=1)
    """Also how often a checkpoint is written. By default a fifth of the updates, at most 2,000."""
    valid_sentences: int = Field(default=500, ge=1)
    """How many the curves, pruning and early stopping use. Results use them all."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many validations without a better BLEU, and keep the best weights."""
    keep_last: int = Field(default=1, ge=0)

    @model_validator(mode="after")
    def _check_warmup(self) -> Self:
        if 0 < self.updates < (self.warmup or 0):
            raise SettingError(
                "warmup",
                f"a training of {self.updates:,} updates would end inside this warm-up, and never "
                "reach train.lr; lower train.warmup wherever you lower train.updates",
            )
        return self

    @property
    def kept_checkpoints(self) -> int:
        """Averaging counts back from the best, which is up to `patience` before the last."""
        return self.keep_last + (self.patience or 0) if self.keep_last > 1 else self.keep_last

    def effective(self) -> dict[str, Any]:
        """All that affects the trained weights and the curves, with derived defaults spelt out."""
        return self.model_dump(mode="json", exclude={"keep_last"}) | {
            "warmup": self.updates // 10 if self.warmup is None else self.warmup,
            "validate_every": self.validate_every or min(2000, -(-self.updates // 5)),
        }


AS_EFFECTIVE = PlainSerializer(lambda train: train.effective())


class TrainingSpec(StageSpec):
    gpu = True
    train: Annotated[Train, AS_EFFECTIVE]
    float32_attribution: bool = optional(False)
    """Only for the key, which `stage` sets: a store may hold trainings with that term in bf16."""

    def stage(self, /, **inputs: Input) -> Stage:
        """On a GPU, `precision: auto` means bf16."""
        stage, precision = super().stage(**inputs), self.train.precision
        in_bf16 = {"train": stage.settings["train"] | {"precision": "bf16"}}
        in_bf16 |= {"float32_attribution": True} if "attribution" in stage.settings else {}
        return replace(
            stage,
            settings={**stage.settings, **in_bf16} if precision == "bf16" else stage.settings,
            on_gpu=in_bf16 if precision == "auto" else {},
            training=True,
            keep_checkpoints=self.train.kept_checkpoints,
            cost=self._cost(stage),
        )

    def _cost(self, stage: Stage) -> Cost:
        """Weights and rates cost nothing, so the trials of a search mostly take equally long."""
        settings = stage.settings
        shared = {name: _without_weights(settings.get(name)) for name in ("model", "policy")}
        kd = {name: v for name, v in settings.get("kd", {}).items() if name != "hrd"}
        own = {name: settings.get(name) for name in ("attribution", "adapter")} | {"kd": kd}
        own = _without_weights(own) | self.train.model_dump(include=_DECIDING_TIME)
        return replace(stage.cost, steps=self.train.updates, shared=shared, own=own)


def _without_weights(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _without_weights(v) for name, v in value.items() if not isinstance(v, float)}
