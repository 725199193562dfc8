"""Typed, frozen settings whose errors name the key at fault."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from simtune.errors import suggest


class SettingError(ValueError):
    """Raised by a validator about `key`, a dotted name below the settings being validated."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class UnknownSetting(SettingError):
    """The key does not exist in these settings."""


class Settings(BaseModel):
    """Base of all settings: frozen, finite, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            cls._check_values(given)
        return given

    @classmethod
    def _check_values(cls, given: Mapping[Any, Any]) -> None:
        for key, value in given.items():
            if key not in cls.model_fields:
                raise UnknownSetting(str(key), f"unknown key; {suggest(key, cls.model_fields)}")
            # Left alone, pydantic reads `true` as the number 1.
            if _holds_bool(value) and not _admits_bool(cls.model_fields[key].annotation):
                raise SettingError(key, "true or false is not a value for this key; give a value")


def _holds_bool(value: object) -> bool:
    return any(isinstance(item, bool) for item in (value if isinstance(value, list) else [value]))


def _admits_bool(annotation: object) -> bool:
    return annotation in (bool, Any) or any(map(_admits_bool, get_args(annotation)))


@dataclass(frozen=True)
class Context:
    """What validators may need to know about the sweep file."""

    folder: Path = Path()
    read_files: bool = True
    home: str | os.PathLike[str] | None = None
    """The store, for a setting that names one of its models."""
    searched: Collection[str] = ()
    """The keys of `search.space`, which the settings may lack until a trial gives them."""
    texts: Sequence[tuple[str, Path]] = ()
    """Each text among the settings, with the folder of the file that it was written in."""

    def path(self, given: str | Path) -> Path:
        """A relative path starts at the file that gives it, which may be an extended one."""
        folders = {folder for text, folder in self.texts if Path(text) == Path(given)}
        paths = sorted({folder / os.path.expanduser(given) for folder in folders or [self.folder]})
        if len(set(map(os.path.realpath, paths))) > 1 and any(map(os.path.exists, paths)):
            raise ValueError(
                f"two sweep files give this path, so it means both {paths[0]} and {paths[1]}; "
                "write one of them in full"
            )
        return paths[0]

    @staticmethod
    def of(info: ValidationInfo) -> "Context":
        return info.context if isinstance(info.context, Context) else Context()


def located(path: Path) -> Path:
    """Absolute, and still under its own name: that of a link's target may lack the suffix."""
    return path.parent.resolve() / path.name


def _locate(path: Path, info: ValidationInfo) -> Path:
    context = Context.of(info)
    found = located(context.path(path))
    if context.read_files and not found.is_file():
        if found.exists():
            raise ValueError(
                f"{found} is a folder or a pipe; give a regular file, which a sweep can read again"
            )
        raise ValueError(f"there is no file {found}; paths are relative to the sweep file")
    return found


DataFile = Annotated[Path, AfterValidator(_locate)]
"""An existing file, named relative to the sweep file."""


def choose(
    given: Any, kinds: Mapping[str, type[Settings]], default: str, info: ValidationInfo
) -> Settings:
    """Validate `{type: NAME, ...}`, or a bare `NAME`, as the settings class of that name."""
    if isinstance(given, Settings):
        return given
    values = {"type": given} if isinstance(given, str) else given
    if not isinstance(values, Mapping):
        raise ValueError(f"expected a name or a mapping such as {{type: {default}}}")
    name = values.get("type", default)
    if not isinstance(name, str) or name not in kinds:
        raise SettingError("type", f"unknown type; {suggest(name, kinds)}")
    return kinds[name].model_validate(values, context=info.context)
