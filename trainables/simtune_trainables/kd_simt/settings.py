"""The config of the `kd_simt` recipe."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from simtune._shared import suggest
from simtune.recipe import SettingError, Settings
from simtune_trainables.data.settings import Data
from simtune_trainables.kd_simt.distillation import (
    Distillation,
    Hrd,
    Opd,
    Terms,
    each_layer,
    layer_numbers,
)
from simtune_trainables.kd_simt.pieces import OTHER_PIECES, differ
from simtune_trainables.limits import MOST_UPDATES, too_long
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.adapter import AnyAdapter
from simtune_trainables.models.kinds import KINDS
from simtune_trainables.models.reference import ModelReference
from simtune_trainables.networks.settings import DEFAULT_PRESET, PRESETS, PresetShape
from simtune_trainables.policies.settings import AnyPolicy, ITSTSettings, MultipathSettings
from simtune_trainables.rules.catalogue import AnyRule, check_driven
from simtune_trainables.stages import optional
from simtune_trainables.training.settings import Train
from simtune_trainables.training.warm_start import Changes, usual_training

_WHOLE_NUMBER = TypeAdapter(int)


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
    updates: int = Field(ge=0, le=MOST_UPDATES)
    """With 0, the model is the untouched base."""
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
    model: PresetShape | Changes
    train: Training
    policy: AnyPolicy = MultipathSettings()
    test_policy: AnyRule | None = optional()
    kd: Distillation = Distillation()
    attribution: LateAttribution = LateAttribution()
    base: ModelReference | None = optional()
    adapter: AnyAdapter | None = optional()

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return _with_preset(given) if given.get("base") is None else _beside_base(given)

    @field_validator("model", mode="wrap")
    @classmethod
    def _choose_model(cls, given: Any, handler: Any) -> PresetShape | Changes:
        """Left to the union, pydantic would give the faults of both forms."""
        changes = isinstance(given, Mapping) and "preset" not in given
        return (Changes if changes else PresetShape).model_validate(given)

    def depths(self) -> dict[str, int]:
        """Of the student's `encoder` and `decoder`, as far as they can be known in a plan."""
        if isinstance(self.model, PresetShape):
            return {"encoder": self.model.encoder_layers, "decoder": self.model.decoder_layers}
        assert self.base
        with _about("base"):
            return self.base.depths()

    @model_validator(mode="after")
    def _check_base(self) -> Self:
        base, policy = self.base, self.policy
        if base is None:
            for key, needs in (
                ("adapter", self.adapter),
                ("train.updates", not self.train.updates),
            ):
                if needs:
                    raise SettingError(key, "this needs a model to start from; add `base`")
            return self
        base.check_text(self.data, "base")
        if policy.adaptive and ":" not in policy.type and base.kind:
            if not KINDS[base.kind].any_attention:
                raise SettingError(
                    "policy",
                    f"{policy.type} takes over a model's attention, which a Hugging Face base does "
                    "not allow; use wait_k or multipath, or offline with a test_policy",
                )
            if not self.train.updates and base.policy.type != policy.type:
                raise SettingError(
                    "policy", f"{policy.type} has weights to learn; raise train.updates above 0"
                )
        return self

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        depths = self.depths()
        for side, (key, layers) in self._distilled_layers().items():
            if side in depths and (last := layer_numbers(layers, depths[side])[-1]) > depths[side]:
                raise SettingError(
                    key,
                    f"the model's {side} has no layer {last}; "
                    f"use 1 to {depths[side]}, or lower, middle and top",
                )
        return self

    @model_validator(mode="after")
    def _check_teacher(self) -> Self:
        terms, teacher = self.effective_distillation(), self.kd.teacher
        if not (terms or self.sequence) or teacher in ("joint", "frozen"):
            return self
        if (model := teacher if isinstance(teacher, ModelReference) else self.base) is None:
            raise SettingError("kd.teacher", "there is no base; add one, or use joint or frozen")
        model.check_text(self.data, "teacher")
        with _about("kd.teacher"):
            model.depths()
            if model.policy.adaptive:
                raise ValueError(
                    f"a model that was trained with {model.policy.type} cannot be made to read the "
                    "whole source; give a teacher of offline, wait_k or multipath"
                )
            if terms and model is not self.base and differ(model, self.base, self.data):
                raise ValueError(OTHER_PIECES)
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
        if isinstance(policy, ITSTSettings) and (policy.unmasked_updates or 0) >= updates > 0:
            raise SettingError(
                "policy.unmasked_updates",
                f"a training of {updates:,} updates would end inside this warm-up, and never see "
                "a prefix; lower it wherever you lower train.updates",
            )
        return self

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.test_policy:
            check_driven(self.test_policy, self.policy, self.depths().get("decoder"))
        return self

    @property
    def sequence(self) -> float:
        return self.kd.sequence if self.kd.enabled and self.train.updates else 0

    def _distilled_layers(self) -> dict[str, tuple[str, Sequence[int | str]]]:
        """For each side that HRD is on for, the key that names its layers, and those."""
        kd, sides = self.kd, {}
        if kd.enabled and kd.hrd_weight and kd.hrd_encoder:
            sides["encoder"] = "kd.layers", kd.layers
        if kd.enabled and kd.hrd_weight and kd.hrd_decoder:
            sides["decoder"] = "kd.layers", kd.layers
            if kd.decoder_layers is not None:
                sides["decoder"] = "kd.decoder_layers", kd.decoder_layers
        sides = {side: (key, own) for side, (key, own) in sides.items() if own}
        if self.base:
            return {side: (key, sorted(set(own), key=str)) for side, (key, own) in sides.items()}
        depths = self.depths()
        return {side: (key, layer_numbers(own, depths[side])) for side, (key, own) in sides.items()}

    def chosen_layers(self) -> dict[str, dict[str, bool]]:
        """For the report's figure of layers: whether HRD is on each."""
        sides = self._distilled_layers() if self.train.updates else {}
        depths = {} if self.base else self.depths()
        return {
            side.capitalize(): each_layer(sides[side][1] if side in sides else (), depths.get(side))
            for side in ("encoder", "decoder")
        }

    def effective_distillation(self) -> Terms | None:
        """None if the training has no teacher beside it."""
        kd = self.kd
        terms: dict[str, Any] = {}
        if sides := self._distilled_layers():
            terms["hrd"] = Hrd(weight=kd.hrd_weight, **{k: v for k, (_, v) in sides.items()})
        if kd.opd and kd.opd_weight:
            terms["opd"] = Opd(weight=kd.opd_weight, temperature=kd.temperature)
        if losses := {name: loss for name, loss in kd.losses.items() if loss.weight}:
            terms["losses"] = losses
        # A joint teacher without terms still shares the embeddings, and is the control for that.
        control = kd.teacher == "joint" and not (self.adapter or kd.sequence)
        if not (kd.enabled and self.train.updates and (terms or control)):
            return None
        if terms:
            terms |= {"delay": kd.delay, "ramp": kd.ramp}
            terms["teacher_gradient"] = kd.teacher == "joint" and kd.teacher_gradient
        return Terms(teacher=kd.teacher if isinstance(kd.teacher, str) else "frozen", **terms)


@contextlib.contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SettingError(key, str(error)) from None


def _beside_base(given: Mapping[str, Any]) -> Mapping[str, Any]:
    model, data = given.get("model") or {}, given.get("data")
    brought = "a base brings its own {}; remove this"
    for key in model if isinstance(model, Mapping) else ():
        if key in PresetShape.model_fields and key not in Changes.model_fields:
            raise SettingError(f"model.{key}", brought.format("shape"))
    subwords = data.get("subwords") if isinstance(data, Mapping) else None
    kind = subwords.get("type", "") if isinstance(subwords, Mapping) else subwords
    if kind not in (None, "given"):
        raise SettingError("data.subwords", brought.format("vocabulary"))
    if not isinstance(given["base"], Mapping):
        raise SettingError("base", "write it as {huggingface: NAME} or {model: ID}")
    train = usual_training(given) | {"valid_sentences": 200}
    return {**given, "model": model, "train": over(train, given.get("train", {}))}


def _with_preset(given: Mapping[str, Any]) -> Mapping[str, Any]:
    model = given.get("model", {})
    name = model.get("preset", DEFAULT_PRESET) if isinstance(model, Mapping) else DEFAULT_PRESET
    if str(name) not in PRESETS:
        raise SettingError("model.preset", f"unknown preset; {suggest(name, PRESETS)}")
    preset = PRESETS[name]
    filled = {
        **given,
        "model": over(preset["model"] | {"preset": name}, model),
        "train": _train_of(preset["train"], given.get("train", {})),
    }
    if isinstance(data := given.get("data"), Mapping):
        subwords = data.get("subwords", {})
        subwords = {"type": subwords} if isinstance(subwords, str) else subwords
        if isinstance(subwords, Mapping) and subwords.get("type") != "given":
            filled["data"] = {**data, "subwords": {"size": preset["pieces"], **subwords}}
    return filled


def _train_of(preset: Mapping[str, Any], given: Any) -> Any:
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
