"""The sections of a sweep file. A recipe checks `config` and `evaluate` itself."""

import sys
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simtune.errors import suggest
from simtune.names import check_name, normal_name
from simtune.settings import Context, SettingError, Settings
from simtune.sweep.resources import Resources

Section = dict[str, Any] | None
MOST_TRIALS, MOST_SEEDS = 10_000, 1000
_Seeds = Annotated[tuple[int, ...], Field(min_length=1, max_length=MOST_SEEDS)]
_RUNTIME_KEYS = ("py_modules", "env_vars", "pip", "uv", "conda", "excludes", "config")


class Bounds(Settings):
    min: float | None = None
    max: float | None = None
    within: float | None = Field(default=None, ge=0)
    """How much worse than the `against` variant it may be."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None and self.within is None:
            raise ValueError("no bound; write {max: 5}, {min: 1} or {within: 0.5}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("the bounds are reversed; swap min and max")
        return self


class Search(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    space: Section = None
    objectives: dict[str, Literal["max", "min"]] | None = Field(default=None, min_length=1)
    """By default the recipe's first metric."""
    constraints: dict[str, Bounds] = Field(default_factory=dict)
    latency: float | None = None
    variant: str | None = None
    at: Section = None
    trials: int | None = Field(default=None, ge=1)
    hours: float | None = Field(default=None, gt=0)
    parallel: int | None = Field(default=None, ge=1)
    seed: int | None = Field(default=None, ge=0)
    start: list[dict[str, Any]] | dict[str, Any] | None = None
    sampler: Literal["auto", "tpe", "gp", "random", "grid"] = "auto"
    pruner: Literal["none", "median", "successive_halving"] = "none"

    @field_validator("variant")
    @classmethod
    def _normalise(cls, variant: str | None) -> str | None:
        return variant and normal_name(variant)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.trials or 0) > MOST_TRIALS:
            raise SettingError(
                "trials",
                f"a study may have {MOST_TRIALS:,} trials at most; lower this, or give hours",
            )
        if self.pruner != "none" and len(self.objectives or ()) > 1:
            raise SettingError(
                "pruner",
                "pruning needs a single objective; make the others constraints, or use none",
            )
        return self


class SeedRange(Settings):
    """Seeds are added from the fewest to the most, for as long as a verdict needs them."""

    min: int = Field(ge=1, le=MOST_SEEDS)
    max: int = Field(ge=1, le=MOST_SEEDS)
    first: int = Field(default=1, ge=0, le=2**31)
    """The seed that the others count on from."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min > self.max:
            raise ValueError("the bounds are reversed; swap min and max")
        if self.min == 1 < self.max:
            raise SettingError("min", "one seed shows nothing of the noise of seeds; begin at 3")
        return self


class Budget(Settings):
    hours: float = Field(gt=0)


class Tracking(Settings):
    uri: str | None = None


class SweepFile(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    trainable: str
    config: dict[str, Any]
    name: str
    extends: str | None = None
    grid: Section = None
    variants: Section = None
    search: Search | None = None
    seeds: tuple[int, ...] | SeedRange = (1,)
    budget: Budget | None = None
    evaluate: Section = None
    published: Section = None
    resources: Resources = Resources()
    runtime_env: dict[str, Any] = Field(default_factory=dict)
    tracking: Tracking = Tracking()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        name = check_name(name)
        if name.encode(sys.getfilesystemencoding(), "ignore") != name.encode():
            raise ValueError("folder names are not UTF-8 here; set PYTHONUTF8=1, or use ASCII")
        return name

    @field_validator("seeds", mode="plain")
    @classmethod
    def _check_seeds(cls, given: Any) -> tuple[int, ...] | SeedRange:
        """Left to a union, pydantic would give the faults of both forms."""
        if isinstance(given, dict):
            return SeedRange.model_validate(given)
        if not isinstance(given, list | tuple):
            raise ValueError("expected a list such as [1, 2, 3], or a range: {min: 3, max: 8}")
        seeds = TypeAdapter(_Seeds).validate_python(given)
        if len(set(seeds)) < len(seeds) or min(seeds) < 0:
            raise ValueError("seeds must differ and not be negative; write [1, 2, 3]")
        return tuple(seeds)

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        search = self.search
        if search and not (
            search.trials or search.hours or self.budget or search.sampler == "grid"
        ):
            raise SettingError(
                "search.trials", "missing; give the search a budget in trials or hours"
            )
        return self

    @field_validator("runtime_env")
    @classmethod
    def _check_runtime(cls, env: dict[str, Any]) -> dict[str, Any]:
        """Ray would take an unknown key for a plug-in's, and ignore it."""
        for key in env:
            if key not in _RUNTIME_KEYS:
                raise SettingError(key, f"unknown key; {suggest(key, _RUNTIME_KEYS)}")
        variables = env.get("env_vars", {})
        if not isinstance(variables, dict) or not all(type(v) is str for v in variables.values()):
            raise SettingError("env_vars", 'expected names with text; write it as {NAME: "1"}')
        return env

    @field_validator("runtime_env")
    @classmethod
    def _locate_modules(cls, env: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "py_modules" not in env:
            return env
        modules = env["py_modules"]
        if not isinstance(modules, list) or not all(isinstance(m, str) for m in modules):
            raise SettingError("py_modules", "expected a list of paths; write it as [../mylab]")
        paths = [Context.of(info).path(m).resolve() for m in modules]
        for path in paths:
            if not path.exists():
                raise SettingError(
                    "py_modules", f"there is no {path}; paths are relative to the sweep file"
                )
        return env | {"py_modules": list(map(str, paths))}
