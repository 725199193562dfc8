"""Settings that name an existing model, and the `import` stage that brings it into the store."""

import importlib.util
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from simtune._shared import Context
from simtune.recipe import InputError, Progress, SettingError, Settings, Stage, Workspace
from simtune_trainables.models.caps import CAPS_FILE, LEAST, Caps, caps_of
from simtune_trainables.models.folder import languages_of, locate_model, read_description
from simtune_trainables.models.formats import reading_model
from simtune_trainables.policies.settings import OfflineSettings, PolicySettings, policy_kinds

_HUGGINGFACE_KEYS = ("revision", "prefix", "source_code", "target_code")
_UNUSED_FILES = (".h5", ".msgpack", ".onnx", ".ot", ".md", ".py", ".pt", ".pth")
_NOT_MARIAN = re.compile("t5|madlad|m2m|small100|nllb|bart", re.IGNORECASE)


def folder_or_name(given: str, info: ValidationInfo) -> str:
    """A folder beside the sweep file as an absolute path. Anything else is a name."""
    context = Context.of(info)
    path = context.folder / os.path.expanduser(given)
    if path.is_dir():
        return str(path.resolve())
    if context.read_files and (given.startswith((".", "/", "~")) or given.count("/") > 1):
        raise ValueError(f"there is no folder {path}; paths are relative to the sweep file")
    return given


def need_extra(module: str, extra: str, error: type[Exception] = ValueError) -> None:
    """By default it raises what a validator must."""
    if importlib.util.find_spec(module) is None:
        raise error(f"this needs {module}; run `pip install '.[{extra}]'` in simtune's clone")


def hub_stage(kind: str, build: str, origin: str, settings: Mapping[str, Any]) -> Stage:
    """A stage that loads a Hugging Face model: its `name`, or a folder's files as inputs."""
    if not (Path(origin).is_absolute() and Path(origin).is_dir()):
        return Stage(kind, 1, build, {**settings, "name": origin})
    files = _model_files(Path(origin).iterdir())
    inputs = {f.name: f for f in files if f.suffix not in _UNUSED_FILES and f.name[0] != "."}
    return Stage(kind, 1, build, settings, inputs)


def _model_files(paths: Iterable[Path]) -> list[Path]:
    """Caps affect no training, so they stay out of its key."""
    return sorted(path for path in paths if path.is_file() and path.name != CAPS_FILE)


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

    _folder: Path | None = PrivateAttr(None)
    _languages: list[str] | None = PrivateAttr(None)
    _caps: Caps = PrivateAttr(LEAST)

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
            need_extra("transformers", "huggingface")
        if self.model is not None and context.read_files and self._folder is None:
            try:
                self._folder = locate_model(self.model, context.home)
                self._languages = languages_of(self.model, context.home)
                self._caps = caps_of(self.model, context.home)
            except InputError as error:
                raise SettingError("model", str(error)) from None
        return self

    @property
    def folder(self) -> Path | None:
        """That of `model`, unless the sweep is only planned and reads no files."""
        return self._folder

    @property
    def caps(self) -> Caps:
        return self._caps

    @property
    def may_be_marian(self) -> bool:
        """Planning never asks the hub, so there only a name can rule it out."""
        if self.huggingface and not Path(self.huggingface).is_absolute():
            return not _NOT_MARIAN.search(self.huggingface)
        folder = self.huggingface or self._folder
        if not (folder and (config := Path(folder, "config.json")).is_file()):
            return False
        with reading_model(config.parent):
            return bool({**json.loads(config.read_bytes())}.get("model_type") == "marian")

    @property
    def policy(self) -> PolicySettings:
        policy = read_description(self._folder).get("policy") if self._folder else None
        if policy is None:
            return OfflineSettings()
        return policy_kinds(policy["type"])[policy["type"]].model_validate(policy)

    def stage(self, source: str, target: str) -> Stage:
        """`source` and `target` are the languages that it is to translate between."""
        if self._languages not in (None, [source, target]):
            raise InputError(
                f"the model {self.model} translates {' to '.join(self._languages or ())}, and here "
                f"it would have to translate {source} to {target}; name a model of that direction"
            )
        if self.huggingface is None:
            folder = self._folder
            files = _model_files(folder.rglob("*")) if folder else []
            inputs = {f.relative_to(folder or "").as_posix(): f for f in files}
            settings = {} if folder else {"model": self.model}
            return Stage("import", 1, f"{__name__}:build_import", settings, inputs)
        settings = self.model_dump(include=set(_HUGGINGFACE_KEYS), exclude_none=True)
        settings |= {"source": source, "target": target}
        build = "simtune_trainables.huggingface.importing:build_import"
        return hub_stage("import", build, self.huggingface, settings)


def gather(files: Mapping[str, Path], folder: Path) -> None:
    """Put a folder together again from the inputs that it was taken apart into."""
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def build_import(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    gather(workspace.inputs, workspace.out)
    yield Progress()
