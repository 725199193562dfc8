"""The base of a metric that scores each sentence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import SerializeAsAny

from simtune.recipe import Code, Settings
from simtune_trainables.plugins import any_plugin


class SentenceMetricSettings(Settings):
    type: str
    direction: Literal["max", "min"] = "max"
    """Which way is better."""

    def source(self) -> Code | Path | None:
        """The code or the file that the scores depend on."""
        return Code(self.type)


AnyMetric = SerializeAsAny[Annotated[SentenceMetricSettings, any_plugin(SentenceMetricSettings)]]


class SentenceMetric(ABC):
    """A metric under `evaluate.sentence_metrics`. A system's score is the sentences' mean."""

    Settings: ClassVar[type[SentenceMetricSettings]] = SentenceMetricSettings

    def __init__(self, settings: Any, gpu: bool) -> None:
        self.settings, self.gpu = settings, gpu

    @abstractmethod
    def score(
        self, sources: Sequence[str], outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[float | None]:
        """A value for each sentence, or None. `references` holds one list a reference."""
