"""The config of the `kd_simt` recipe."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    model_serializer,
    model_validator,
)

from simtune._shared import suggest
from simtune.recipe import SettingError, Settings
from simtune_trainables.data.settings import Data
from simtune_trainables.data.splits import as_list
from simtune_trainables.limits import too_long
from simtune_trainables.losses.settings import AnyLoss, AttributionTerm
from simtune_trainables.networks.settings import DEFAULT_PRESET, PRESETS, PresetShape
from simtune_trainables.policies.settings import AnyPolicy, ITSTSettings, MultipathSettings
from simtune_trainables.rules.catalogue import AnyRule, check_driven
from simtune_trainables.stages import Fields, optional
from simtune_trainables.training.settings import Train

_THIRDS = {"lower": 1, "middle": 2, "top": 3}
_WHOLE_NUMBER = TypeAdapter(int)


def _check_layers(given: Any) -> tuple[int | str, ...]:
    layers = as_list(given)
    if not layers:
        raise ValueError("no layers; name some, or set kd.hrd_encoder or kd.hrd_decoder to false")
    for layer in layers:
        if not (type(layer) is int and layer >= 1) and str(layer) not in _THIRDS:
            raise ValueError(f"{layer} is not a layer; count from 1, or use lower, middle or top")
    return tuple(layers)


Layers = Annotated[tuple[int | str, ...], BeforeValidator(_check_layers)]


def layer_numbers(layers: tuple[int | str, ...], depth: int) -> list[int]:
    """The layers as sorted numbers from 1. Two names for one layer count once."""
    return sorted(
        {n if isinstance(n, int) else max(1, round(depth * _THIRDS[n] / 3)) for n in layers}
    )


class Distillation(Settings):
    enabled: bool = True
    teacher: Literal["joint", "frozen"] = "joint"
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

    @model_serializer(mode="wrap")
    def _hide_what_is_off(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Or a baseline would be listed, and plotted, with λs that it never used."""
        return dump(self) if self.enabled else {"enabled": False}


class Hrd(Fields):
    weight: float
    encoder: list[int] = optional([])
    decoder: list[int] = optional([])


class Opd(Fields):
    weight: float
    temperature: float


class Terms(Fields):
    """The settings of distillation that have an effect."""

    teacher: Literal["joint", "frozen"]
    hrd: Hrd | None = optional()
    opd: Opd | None = optional()
    losses: dict[str, AnyLoss] = optional({})
    delay: float | None = optional()
    ramp: float | None = optional()
    teacher_gradient: bool = optional(False)


class LateAttribution(AttributionTerm):
    weight: float = Field(default=0.0, ge=0)
    delay: float = Field(default=0.0, ge=0, lt=1)
    """The share of the training before the term is switched on."""

    @model_serializer(mode="wrap")
    def _hide_what_is_off(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.weight else {"weight": 0.0}

    def is_on(self, share: float) -> bool:
        return share > self.delay


class Training(Train):
    compile: bool = False

    def effective(self) -> dict[str, Any]:
        """Compiling changes the rounding, so it is part of a training's key."""
        return {k: v for k, v in super().effective().items() if k != "compile" or v}


def _check_sentences(data: Data) -> Data:
    """Training drops its long pairs, but every other sentence must be read."""
    for key, split in data.splits.items():
        characters, line, side = data.longest_sentence(split)
        if key != "train" and (problem := too_long(characters)):
            raise SettingError(
                key, f"line {line} of the {'target' if side else 'source'}: {problem}"
            )
    return data


ModelData = Annotated[Data, AfterValidator(_check_sentences)]


class KDSettings(Settings):
    data: ModelData
    model: PresetShape
    train: Training
    policy: AnyPolicy = MultipathSettings()
    test_policy: AnyRule | None = optional()
    kd: Distillation = Distillation()
    attribution: LateAttribution = LateAttribution()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        model = given.get("model", {})
        name = model.get("preset", DEFAULT_PRESET) if isinstance(model, Mapping) else DEFAULT_PRESET
        if str(name) not in PRESETS:
            raise SettingError("model.preset", f"unknown preset; {suggest(name, PRESETS)}")
        preset = PRESETS[name]
        filled = {
            **given,
            "model": over(preset["model"] | {"preset": name}, model),
            "train": _with_preset(preset["train"], given.get("train", {})),
        }
        if isinstance(data := given.get("data"), Mapping):
            subwords = data.get("subwords", {})
            subwords = {"type": subwords} if isinstance(subwords, str) else subwords
            if isinstance(subwords, Mapping) and subwords.get("type") != "given":
                filled["data"] = {**data, "subwords": {"size": preset["pieces"], **subwords}}
        return filled

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        for side, (key, layers) in self._distilled_layers().items():
            depth = getattr(self.model, f"{side}_layers")
            if layers[-1] > depth:
                raise SettingError(
                    key,
                    f"the model's {side} has no layer {layers[-1]}; "
                    f"use 1 to {depth}, or lower, middle and top",
                )
        return self

    @model_validator(mode="after")
    def _check_compile(self) -> Self:
        if self.train.compile and self.attribution.weight:
            raise SettingError(
                "train.compile",
                "compiled layers have no second derivative, which the attribution loss needs; "
                "leave out one of the two",
            )
        return self

    @model_validator(mode="after")
    def _check_curriculum(self) -> Self:
        policy, updates = self.policy, self.train.updates
        if isinstance(policy, ITSTSettings) and (policy.unmasked_updates or 0) >= updates:
            raise SettingError(
                "policy.unmasked_updates",
                f"a training of {updates:,} updates would end inside this warm-up, and never see "
                "a prefix; lower it wherever you lower train.updates",
            )
        return self

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.test_policy:
            check_driven(self.test_policy, self.policy, self.model.decoder_layers)
        return self

    def _distilled_layers(self) -> dict[str, tuple[str, list[int]]]:
        """For each side that HRD is on for, the key that names its layers, and their numbers."""
        kd, sides = self.kd, {}
        if kd.enabled and kd.hrd_weight and kd.hrd_encoder:
            sides["encoder"] = "kd.layers", layer_numbers(kd.layers, self.model.encoder_layers)
        if kd.enabled and kd.hrd_weight and kd.hrd_decoder:
            key = "kd.decoder_layers" if kd.decoder_layers else "kd.layers"
            layers = kd.decoder_layers or kd.layers
            sides["decoder"] = key, layer_numbers(layers, self.model.decoder_layers)
        return sides

    def effective_distillation(self) -> Terms | None:
        """None if the training is a plain one."""
        kd = self.kd
        terms: dict[str, Any] = {}
        if sides := self._distilled_layers():
            terms["hrd"] = Hrd(weight=kd.hrd_weight, **{k: v for k, (_, v) in sides.items()})
        if kd.opd and kd.opd_weight:
            terms["opd"] = Opd(weight=kd.opd_weight, temperature=kd.temperature)
        if losses := {name: loss for name, loss in kd.losses.items() if loss.weight}:
            terms["losses"] = losses
        if not kd.enabled or (kd.teacher == "frozen" and not terms):
            return None
        if terms:
            terms |= {"delay": kd.delay, "ramp": kd.ramp}
            terms["teacher_gradient"] = kd.teacher == "joint" and kd.teacher_gradient
        # A joint teacher without terms still shares the embeddings, and is the control for that.
        return Terms(teacher=kd.teacher, **terms)


def _with_preset(preset: Mapping[str, Any], given: Any) -> Any:
    """A preset's warm-up gives way to a training that is shorter."""
    train = over(preset, given)
    if isinstance(given, Mapping) and "warmup" not in given:
        with contextlib.suppress(ValidationError):  # the field itself refuses what is no number
            if _WHOLE_NUMBER.validate_python(train["updates"]) < preset.get("warmup", 0):
                train["warmup"] = None
    return train


def over(defaults: Mapping[str, Any], given: Any) -> Any:
    """Anything but a mapping is passed on, for its own field to refuse."""
    return {**defaults, **given} if isinstance(given, Mapping) else given
