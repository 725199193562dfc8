"""Find the settings of a user's policy, loss or metric."""

from typing import TypeVar

from simtune.recipe import InputError, SettingError, Settings, load_object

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
