"""Settings that name an existing model, and the `import` stage that brings it into the store."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from simtune._shared import Context
from simtune.recipe import InputError, Progress, SettingError, Settings, Stage, Workspace
from simtune_trainables.formats import USAGE_FILE, reading_model
from simtune_trainables.huggingface.importing import PretrainedImport, check_family
from simtune_trainables.huggingface.origin import folder_or_name, gather
from simtune_trainables.models.folder import Description, languages_of, locate_model
from simtune_trainables.models.usage import Usage, usage_of
from simtune_trainables.plugins import need_extra
from simtune_trainables.stages import StageSpec, optional

_HUGGINGFACE_KEYS = ("revision", "prefix", "source_code", "target_code")
_NOT_MARIAN = re.compile("t5|madlad|m2m|small100|nllb|bart", re.IGNORECASE)


def usual_rate(reference: Mapping[str, Any]) -> float:
    """For fine-tuning, from a `ModelReference` as it is written."""
    return 1e-4 if reference.get("huggingface") else 5e-4


class Import(StageSpec):
    kind, version, inputs = "import", 1, ("*",)
    model: str | None = optional()
    """Stands in for its files in a plan that reads none."""

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        gather(workspace.inputs, workspace.out)
        yield Progress()


class ModelReference(Settings):
    model: str | None = None
    """An id in the store, or a folder from `export`."""
    huggingface: str | None = None
    """A name on the hub, or a folder that `from_pretrained` loads."""
    revision: str | None = None
    prefix: str | None = None
    """Goes before every source: T5's task, or a multilingual Marian model's target language."""
    source_code: str | None = None
    target_code: str | None = None
    """The model's own names for the two languages, such as `deu_Latn`."""

    _described: Description | None = PrivateAttr(None)
    _languages: list[str] | None = PrivateAttr(None)
    _usage: Usage = PrivateAttr(Usage())

    @field_validator("model", "huggingface")
    @classmethod
    def _locate(cls, given: str | None, info: ValidationInfo) -> str | None:
        return None if given is None else folder_or_name(given, info)

    def _origins(self) -> tuple[str, ...]:
        return ("model", "huggingface")

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if sum(getattr(self, key) is not None for key in self._origins()) != 1:
            raise ValueError(f"give exactly one of {', '.join(self._origins())}")
        for key in _HUGGINGFACE_KEYS if self.huggingface is None else ():
            if getattr(self, key) is not None:
                raise SettingError(key, "this is only for a huggingface model; remove it")
        context = Context.of(info)
        if self.huggingface is not None and context.read_files:
            need_extra("huggingface")
            if family := self._family():
                check_family(family, functools.partial(SettingError, "huggingface"))
        if self.model is not None and context.read_files and self._described is None:
            try:
                self._described = Description.open(locate_model(self.model, context.home))
                self._languages = languages_of(self.model, context.home)
                self._usage = usage_of(self.model, context.home)
            except InputError as error:
                raise SettingError("model", str(error)) from None
        return self

    @property
    def described(self) -> Description | None:
        """That of `model`, unless the sweep is only planned and reads no files."""
        return self._described

    @property
    def usage(self) -> Usage:
        return self._usage

    @property
    def fine_tuning_version(self) -> int:
        """Version 1 trained Marian's position tables and lost them, but was right for all others.

        Planning never asks the hub, so there only a name can rule Marian out.
        """
        if self.huggingface and not Path(self.huggingface).is_absolute():
            return 1 if _NOT_MARIAN.search(self.huggingface) else 2
        return 2 if self._family() == "marian" else 1

    def _family(self) -> str | None:
        folder = self.huggingface or (self._described and self._described.folder)
        if not (folder and (config := Path(folder, "config.json")).is_file()):
            return None
        with reading_model(config.parent):
            return str({**json.loads(config.read_bytes())}.get("model_type"))

    def stage(self, source: str, target: str) -> Stage:
        """`source` and `target` are the languages that it is to translate between."""
        if self._languages not in (None, [source, target]):
            raise InputError(
                f"the model {self.model} translates {' to '.join(self._languages or ())}, and here "
                f"it would have to translate {source} to {target}; name a model of that direction"
            )
        if self.huggingface:
            settings = self.model_dump(include=set(_HUGGINGFACE_KEYS))
            spec = PretrainedImport(source=source, target=target, **settings)
            return spec.stage_of(self.huggingface)
        if self._described is None:
            return Import(model=self.model).stage()
        folder = self._described.folder
        files = (f for f in sorted(folder.rglob("*")) if f.is_file() and f.name != USAGE_FILE)
        return Import().stage(**{f.relative_to(folder).as_posix(): f for f in files})
