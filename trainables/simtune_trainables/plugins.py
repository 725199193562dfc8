"""Code that may not be there: an extra, and a user's policy, rule, loss or metric."""

import importlib.util
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import PlainValidator, ValidationInfo

from simtune._shared import UnknownSetting, choose, code_key, load_object, text_key
from simtune.recipe import Code, InputError, SettingError, Settings

S = TypeVar("S", bound=Settings)
_EXTRAS = {"huggingface": "transformers", "ja": "MeCab", "ko": "mecab_ko", "xgboost": "xgboost"}


def need_extra(extra: str, error: type[Exception] = ValueError, module: str | None = None) -> None:
    """By default it raises what a validator must, if the extra's main module is missing."""
    if importlib.util.find_spec(module := module or _EXTRAS[extra]) is None:
        raise error(f"this needs {module}; run `pip install '.[{extra}]'` in simtune's clone")


def plugin_settings(name: str, base: type[S], attribute: str | None = "Settings") -> type[S]:
    """The settings class of the plug-in `module:Class`, for use inside a validator."""
    try:
        found = load_object(name)
    except InputError as error:
        raise SettingError("type", str(error)) from None
    settings = getattr(found, attribute, None) if attribute else found
    if not (isinstance(settings, type) and issubclass(settings, base)):
        kind = base.__name__.removesuffix("Settings")
        raise SettingError(
            "type", f"{name} is not a {kind}; derive it from simtune_trainables.extend.{kind}"
        )
    return settings


def code_of(name: str) -> Code | None:
    """A user's `module:Class` is an input of the stages that run it."""
    return Code(name) if ":" in name else None


def is_same_code(name: str, key: str | None) -> bool:
    """Whether today's code is that which a model has noted. Earlier models noted its text."""
    return key in (code_key(name), text_key(name)) if code_of(name) else key is None


def type_of(given: Any) -> str:
    """Of `{type: NAME, ...}`, or of a bare name."""
    name = given.get("type") if isinstance(given, Mapping) else getattr(given, "type", given)
    if not isinstance(name, str):
        # Unknown rather than wrong: a search over one variant's term then passes the others by.
        raise UnknownSetting("type", "missing; write it as {type: module:Class}")
    return name


def any_plugin(base: type[S]) -> PlainValidator:
    """Validates `{type: module:Class, ...}`, or the bare name, as that class's settings."""

    def validate(given: Any, info: ValidationInfo) -> Settings:
        name = type_of(given)
        return choose(given, {name: plugin_settings(name, base)}, name, info)

    return PlainValidator(validate)
