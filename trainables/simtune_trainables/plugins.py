"""Find the settings of a user's policy, loss or metric."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import PlainValidator, ValidationInfo

from simtune._shared import UnknownSetting, load_object
from simtune.recipe import InputError, SettingError, Settings

S = TypeVar("S", bound=Settings)


def plugin_settings(name: str, base: type[S]) -> type[S]:
    """The `Settings` class of the plug-in `module:Class`, for use inside a validator."""
    try:
        settings = getattr(load_object(name), "Settings", None)
    except InputError as error:
        raise SettingError("type", str(error)) from None
    if not (isinstance(settings, type) and issubclass(settings, base)):
        kind = base.__name__.removesuffix("Settings")
        raise SettingError(
            "type", f"{name} is not a {kind}; derive it from simtune_trainables.extend.{kind}"
        )
    return settings


def any_plugin(base: type[S]) -> PlainValidator:
    """Validates `{type: module:Class, ...}`, or the bare name, as that class's settings."""

    def choose(given: Any, info: ValidationInfo) -> S:
        values = {"type": given} if isinstance(given, str) else given
        if not isinstance(values, Mapping) or not isinstance(values.get("type"), str):
            # Unknown rather than wrong: a search over one variant's term then passes the others by.
            raise UnknownSetting("type", "missing; write it as {type: module:Class}")
        return plugin_settings(values["type"], base).model_validate(values, context=info.context)

    return PlainValidator(choose)
