"""The `policy` section of a config, and the class that each `type` stands for."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, SerializeAsAny, ValidationInfo

from simtune.recipe import Settings, choose, load_object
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


class OfflineSettings(PolicySettings):
    type: str = "offline"


class _Waiting(PolicySettings):
    @classmethod
    def check_latency(cls, value: float) -> Latency:
        if not (value >= 1 and float(value).is_integer()):
            raise ValueError(f"k counts pieces, so it cannot be {value:g}; use 1, 2, 3, ...")
        return int(value)


class WaitKSettings(_Waiting):
    type: str = "wait_k"
    k: int = Field(default=3, ge=1)

    def default_latency(self) -> Latency:
        return self.k


class MultipathSettings(_Waiting):
    type: str = "multipath"
    max_k: int | None = Field(default=None, ge=1)
    """The largest k in training. By default, each batch's longest source."""

    def default_latency(self) -> Latency:
        return 3


POLICIES: dict[str, tuple[type[PolicySettings], str]] = {
    "offline": (OfflineSettings, "simtune_trainables.policies.offline:Offline"),
    "wait_k": (WaitKSettings, "simtune_trainables.policies.wait_k:WaitK"),
    "multipath": (MultipathSettings, "simtune_trainables.policies.wait_k:Multipath"),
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
    kind: type[PolicySettings] = policy_class(values["type"]).Settings
    return kind.model_validate(values)
