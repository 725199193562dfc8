"""How outputs are made and judged: the part of `evaluate` that every analysis may rely on."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, field_validator

from simtune._shared import Context, choose
from simtune.recipe import Evaluate, SettingError, Settings
from simtune_trainables.data.splits import Split, as_list
from simtune_trainables.huggingface.origin import folder_or_name
from simtune_trainables.limits import MOST_BEAM
from simtune_trainables.metrics.tokenizers import Bleu
from simtune_trainables.plugins import need_extra

MBERT = "google-bert/bert-base-multilingual-cased"


class Ibm2(Settings):
    type: Literal["ibm2"] = "ibm2"
    train: Split | None = None
    """By default, the model's own training pairs."""

    @field_validator("train")
    @classmethod
    def _check(cls, given: Split | None) -> Split | None:
        if given and given.changes:
            raise SettingError(
                given.changes[0], "an aligner learns from the given text; remove this"
            )
        return given


class Mbert(Settings):
    type: Literal["mbert"] = "mbert"
    model: str = MBERT
    """A name on the hub, or a folder."""

    @field_validator("model")
    @classmethod
    def _locate(cls, given: str, info: ValidationInfo) -> str:
        if Context.of(info).read_files:
            need_extra("huggingface")
        return folder_or_name(given, info)


class Measures(Evaluate):
    bleu: Bleu = Bleu()
    beam: int = Field(default=1, ge=1, le=MOST_BEAM)
    """For offline models. A simultaneous one cannot take a word back."""
    aligner: SerializeAsAny[Ibm2 | Mbert] = Ibm2()
    analyses: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()

    @field_validator("aligner", mode="plain")
    @classmethod
    def _choose_aligner(cls, given: Any, info: ValidationInfo) -> Settings:
        return choose(given, {"ibm2": Ibm2, "mbert": Mbert}, "ibm2", info)
