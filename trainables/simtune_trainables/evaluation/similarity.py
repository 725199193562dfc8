"""`evaluate.similarity`, and the stages that its two metrics add to a row."""

from collections.abc import Set
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from simtune._shared import Context
from simtune.recipe import InputError, SettingError, Settings, Stage
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.huggingface.origin import folder_or_name
from simtune_trainables.metrics.catalogue import ENCODER_METRICS
from simtune_trainables.metrics.encoder_stages import (
    RiskScores,
    SentenceEncoder,
    SimilarityScores,
    SourceVectors,
)
from simtune_trainables.metrics.risk import CONSTANTS, LABSE, UNFITTED
from simtune_trainables.plugins import need_extra


def hub_name(given: str) -> str:
    """As sentence-transformers reads a name without an owner."""
    return given if "/" in given else f"sentence-transformers/{given}"


class Similarity(Settings):
    model: str = Field(default=LABSE, min_length=1)
    """A name on the hub, or a folder."""
    revision: str | None = None

    _runs_here: bool = PrivateAttr(True)

    @field_validator("model")
    @classmethod
    def _locate(cls, given: str, info: ValidationInfo) -> str:
        return hub_name(folder_or_name(given, info))

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.revision and Path(self.model).is_absolute():
            raise SettingError("revision", "this is only for a model on the hub; remove it")
        self._runs_here = Context.of(info).read_files
        return self

    def stages(self, subject: Subject, wanted: Set[str]) -> list[Stage]:
        """Checked here, since a search's objectives join the metrics only after validation."""
        if wanted.isdisjoint(ENCODER_METRICS):
            return []
        try:
            self._check_usable("hallucination_risk" in wanted)
            encoder = SentenceEncoder(revision=self.revision).stage_of(self.model)
        except InputError as error:
            raise InputError(f"evaluate.similarity.model: {error}") from None
        inputs = {"text": subject.plain_text, "encoder": encoder}
        sources = SourceVectors().stage(**inputs)
        scores = SimilarityScores().stage(decoding=subject.decoding, sources=sources, **inputs)
        risk = RiskScores().stage(decoding=subject.decoding, similarity=scores, **inputs)
        return [scores, risk] if "hallucination_risk" in wanted else [scores]

    def _check_usable(self, with_risk: bool) -> None:
        if self._runs_here:
            need_extra("huggingface", InputError, "sentence_transformers")
        # What a folder holds is known only once it is loaded.
        is_name = self.model.count("/") == 1 and not self.model.startswith((".", "/", "~"))
        if with_risk and is_name and self.model.lower() not in map(str.lower, CONSTANTS):
            raise InputError(
                f"{UNFITTED}, and this is {self.model}; choose one of them, or ask for "
                "similarity alone"
            )
