"""Settings that name an existing model, and the `import` stage that brings it into the store."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from simtune._shared import Context
from simtune.recipe import InputError, Progress, SettingError, Settings, Stage, Workspace
from simtune_trainables.data.settings import Data
from simtune_trainables.formats import MODEL_FILE, read_record
from simtune_trainables.huggingface.importing import PretrainedImport, check_family, read_config
from simtune_trainables.huggingface.origin import folder_or_name, gather
from simtune_trainables.models.folder import Description, languages_of
from simtune_trainables.models.usage import Usage, usage_of
from simtune_trainables.plugins import need_extra
from simtune_trainables.policies.settings import OfflineSettings, PolicySettings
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
    _reads_files: bool = PrivateAttr(False)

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
            if config := self._config(ask_hub=False):
                check_family(config, functools.partial(SettingError, "huggingface"))
            self._refuse_export(Path(self.huggingface))
        self._reads_files = context.read_files
        if self.model is not None and context.read_files and self._described is None:
            try:
                self._described = Description.of_named(self.model, context.home)
                self._languages = languages_of(self.model, context.home)
                self._usage = usage_of(self.model, context.home)
            except InputError as error:
                raise SettingError("model", str(error)) from None
        return self

    @staticmethod
    def _refuse_export(folder: Path) -> None:
        if folder.is_absolute() and (folder / MODEL_FILE).is_file():
            policy = read_record(folder / MODEL_FILE).get("policy", {}).get("type", "offline")
            if policy != "offline":
                raise SettingError(
                    "huggingface",
                    f"this is simtune's export of a {policy} model, which would lose its causal "
                    "encoder; name it as {model: FOLDER}",
                )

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

        No key may depend on the hub's answer, so there only a name can rule Marian out.
        """
        if self.huggingface and not Path(self.huggingface).is_absolute():
            return 1 if _NOT_MARIAN.search(self.huggingface) else 2
        return 2 if self._config(ask_hub=False).get("model_type") == "marian" else 1

    @property
    def policy(self) -> PolicySettings:
        return self._described.policy if self._described else OfflineSettings()

    @property
    def kind(self) -> str | None:
        """A key of `KINDS`, if that is known."""
        if self._described:
            return self._described.kind
        return "huggingface" if self.huggingface else None

    def small_files(self, ask_hub: bool = True) -> Path | None:
        """A folder with its settings and its vocabulary, if those can be had. For checks alone."""
        if self._described:
            return self._described.root.folder
        if not (self.huggingface and self._reads_files):
            return None
        if Path(self.huggingface).is_absolute():
            return Path(self.huggingface)
        if not ask_hub:
            return None
        from simtune_trainables.huggingface.hub import peek

        return peek(self.huggingface, self.revision)

    def _config(self, ask_hub: bool) -> dict[str, Any]:
        folder = self.small_files(ask_hub)
        return (folder and read_config(folder)) or {}

    def depths(self) -> dict[str, int]:
        """Of its `encoder` and `decoder`, if they are known. It refuses a family that we lack."""
        if config := self._config(ask_hub=True):
            check_family(config, ValueError)
        known = config or (self._described.section if self._described else {})
        if "num_layers" in known:  # T5
            encoder = known["num_layers"]
            return {"encoder": encoder, "decoder": known.get("num_decoder_layers") or encoder}
        return {s: known[f"{s}_layers"] for s in ("encoder", "decoder") if f"{s}_layers" in known}

    def check_text(self, data: Data, role: str) -> None:
        """A model that expects other pieces in its text would quietly translate badly."""
        if self._described or not self.model:
            check_marker(self._described.marker if self._described else None, data, role)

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
        return Import().stage(**self._described.files())


def check_marker(marker: str | None, data: Data, role: str) -> None:
    if marker != data.marker:
        remedy = f"set this to {{type: given, marker: '{marker}'}}" if marker else "remove this"
        reads = "text that is split into pieces" if marker else "plain text"
        raise SettingError("data.subwords", f"the {role} reads {reads}; {remedy}")
