"""The `policy` section of a config, and the class that each `type` stands for."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator, SerializeAsAny, ValidationInfo, model_validator

from simtune._shared import choose, load_object
from simtune.recipe import Settings
from simtune_trainables.limits import MOST_UPDATES, MOST_WAIT
from simtune_trainables.plugins import plugin_settings

Latency = int | float | None


class PolicySettings(Settings):
    """What a policy is trained with. A test-time setting does not belong here."""

    type: str
    adaptive: ClassVar[bool] = False
    """Whether the model itself decides when to read."""

    def default_latency(self) -> Latency:
        """The test-time setting of validation, and of evaluation unless the sweep lists others."""
        return None

    @classmethod
    def check_latency(cls, value: float) -> Latency:
        """Return a test-time setting in its proper type, or raise `ValueError` with a remedy."""
        raise ValueError("this policy has no test-time setting; remove it")


def checked_latency(policy: Any, value: float) -> Latency:
    """A user's `check_latency` that returns nothing has accepted the value as it is."""
    checked: Latency = policy.check_latency(value)
    if checked is not None:
        return checked
    return int(value) if float(value).is_integer() else value


class OfflineSettings(PolicySettings):
    type: str = "offline"


class _Waiting(PolicySettings):
    @classmethod
    def check_latency(cls, value: float) -> Latency:
        if not (value >= 1 and float(value).is_integer()):
            raise ValueError(f"k counts pieces, so it cannot be {value:g}; use 1, 2, 3, ...")
        if value > MOST_WAIT:
            raise ValueError(f"k may be {MOST_WAIT:,} at most, which reads any sentence; lower it")
        return int(value)


class WaitKSettings(_Waiting):
    type: str = "wait_k"
    k: int = Field(default=3, ge=1, le=MOST_WAIT)

    def default_latency(self) -> Latency:
        return self.k


class MultipathSettings(_Waiting):
    type: str = "multipath"
    max_k: int | None = Field(default=None, ge=1, le=MOST_WAIT)
    """The largest k in training. By default, each batch's longest source."""

    def default_latency(self) -> Latency:
        return 3


class MMASettings(PolicySettings):
    type: str = "mma"
    variant: Literal["infinite_lookback", "hard"] = "infinite_lookback"
    latency_weight: float = Field(default=0.1, ge=0)
    """λ_avg. Larger means less waiting."""
    variance_weight: float = Field(default=0.0, ge=0)
    """λ_var, which holds the heads together."""
    ramp: float = Field(default=0.5, ge=0, le=1)
    """The share of the training over which λ_avg rises from 0."""
    bias: float | None = -2.0
    """Where each layer's learned bias starts, or None for no bias."""
    noise: float = Field(default=1.0, ge=0)
    adaptive = True

    @model_validator(mode="before")
    @classmethod
    def _weights_of_the_hard_variant(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("variant") == "hard":
            return {"latency_weight": 0.0, "variance_weight": 0.1, **given}
        return given


class ITSTSettings(PolicySettings):
    type: str = "itst"
    latency_weight: float = Field(default=10.0, ge=0)
    """At the authors' 1, a short training leaves T nearly flat, so that δ ignores the position."""
    norm_weight: float = Field(default=1.0, ge=0)
    offset: float = -2.7
    """Added to T's logits. This value makes a row of 16 pieces start at a sum of 1."""
    unmasked_updates: int | None = Field(default=None, ge=0, le=MOST_UPDATES)
    """How long the whole source is visible. By default, the learning rate's warm-up."""
    decay_updates: int | None = Field(default=None, ge=1, le=MOST_UPDATES)
    """The curriculum's time constant. By default a third of the updates, at most 100,000."""
    floor: bool = True
    """Whether decoding, like training, reads i + 1 pieces at least before it writes the i-th."""
    adaptive = True

    def default_latency(self) -> Latency:
        return 0.5

    @classmethod
    def check_latency(cls, value: float) -> Latency:
        if not 0 <= value < math.inf:
            raise ValueError(f"δ is an amount of information, so it cannot be {value:g}; try 0.5")
        return float(value)


class HMTSettings(PolicySettings):
    type: str = "hmt"
    first_wait: int = Field(default=2, ge=-MOST_WAIT, le=MOST_WAIT)
    """L: the first state's moment at the first position. It may be 0 or less."""
    states: int = Field(default=4, ge=1, le=64)
    """K"""
    latency_weight: float = Field(default=1.0, ge=0)
    state_weight: float = Field(default=1.0, ge=0)
    adaptive = True


POLICIES: dict[str, tuple[type[PolicySettings], str]] = {
    "offline": (OfflineSettings, "simtune_trainables.policies.offline:Offline"),
    "wait_k": (WaitKSettings, "simtune_trainables.policies.wait_k:WaitK"),
    "multipath": (MultipathSettings, "simtune_trainables.policies.wait_k:Multipath"),
    "mma": (MMASettings, "simtune_trainables.policies.mma:MMA"),
    "itst": (ITSTSettings, "simtune_trainables.policies.itst:ITST"),
    "hmt": (HMTSettings, "simtune_trainables.policies.hmt:HMT"),
}


def policy_class(name: str) -> Any:
    return load_object(POLICIES[name][1] if name in POLICIES else name)


def policy_kinds(name: object) -> dict[str, type[PolicySettings]]:
    """Our policies' settings by name, and those of `name` if it is a `module:Class`."""
    kinds = {name: settings for name, (settings, _) in POLICIES.items()}
    if isinstance(name, str) and ":" in name:
        kinds[name] = plugin_settings(name, PolicySettings)
    return kinds


def _choose(given: Any, info: ValidationInfo) -> Settings:
    name = given.get("type") if isinstance(given, Mapping) else given
    return choose(given, policy_kinds(name), "multipath", info)


AnyPolicy = SerializeAsAny[Annotated[PolicySettings, PlainValidator(_choose)]]


def read_policy(values: Mapping[str, Any]) -> PolicySettings:
    return policy_kinds(values["type"])[values["type"]].model_validate(values)
