"""The `test_policy` section of a config, and the rule that each `type` stands for."""

from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny, TypeAdapter, ValidationError, ValidationInfo
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from simtune._shared import choose, load_object
from simtune.recipe import InputError, SettingError, Settings
from simtune_trainables.plugins import plugin_settings, type_of
from simtune_trainables.policies.settings import PolicySettings
from simtune_trainables.rules.base import Rule

_CLASSES = {
    "wait_k": "wait_k:WaitK",
    "local_agreement": "stable_prefix:LocalAgreement",
    "hold": "stable_prefix:Hold",
    "alignatt": "alignatt:AlignAtt",
    "confidence": "confidence:Confidence",
}
RULES: dict[str, type[Rule]] = {n: load_object(f"{__package__}.{c}") for n, c in _CLASSES.items()}


def rule_kinds(name: str) -> dict[str, type[Rule]]:
    """Ours by name, and `name` if it is a `module:Class`."""
    return RULES | ({name: plugin_settings(name, Rule, None)} if ":" in name else {})


def _choose(given: Any, info: ValidationInfo) -> Settings:
    name = type_of(given)
    return choose(given, rule_kinds(name), name, info)


AnyRule = SerializeAsAny[Annotated[Rule, PlainValidator(_choose)]]


def read_rule(given: Any) -> Rule:
    """From a mapping, or from text as one would write it after `test_policy:` in a sweep."""
    try:
        values = YAML(typ="safe").load(given) if isinstance(given, str) else given
        rule: Rule = TypeAdapter(AnyRule).validate_python(values)
    except YAMLError:
        raise InputError(
            f"test policy {given}: write a name, or {{type: NAME, KEY: VALUE}}"
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        key = getattr(fault.get("ctx", {}).get("error"), "key", None)
        place = ".".join(map(str, filter(None, [*fault["loc"], key])))
        problem = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"test policy {given}: {place}: {problem}") from None
    return rule


def check_driven(rule: Rule, policy: PolicySettings, layers: int | None) -> None:
    """Raises `SettingError` unless the rule can drive a model of this policy and depth."""
    if policy.adaptive:
        raise SettingError(
            "test_policy",
            f"a model that was trained with {policy.type} attends through that policy, so no other "
            "rule can drive it; use offline, wait_k or multipath, or leave the test policy out",
        )
    if ":" in policy.type:
        from simtune_trainables.policies.fixed import FixedPolicy

        if not issubclass(load_object(policy.type), FixedPolicy):
            raise SettingError(
                "test_policy",
                f"{policy.type} is no FixedPolicy, so no rule can drive it; leave the rule out",
            )
    if layers and (problem := rule.depth_problem(layers)):
        raise SettingError("test_policy", problem)
