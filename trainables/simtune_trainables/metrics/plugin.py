"""The base of a metric that scores each sentence, and the stage that applies one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from simtune.recipe import (
    InputError,
    Metric,
    Progress,
    Settings,
    Workspace,
    load_object,
    write_scores,
)


class SentenceMetricSettings(Settings):
    type: str
    direction: Literal["max", "min"] = "max"
    """Which way is better."""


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


def build_scores(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    from simtune_trainables.metrics.sentences import mean_of
    from simtune_trainables.metrics.stages import stored_system

    name, kind = settings["name"], load_object(settings["metric"]["type"])
    metric = kind(kind.Settings(**settings["metric"]), gpu=bool(workspace.gpus))
    system = stored_system(workspace.inputs)
    values = list(
        metric.score(system.sources, [t.text for t in system.translations], system.references)
    )
    if len(values) != len(system.sources) or not all(v is None or math.isfinite(v) for v in values):
        raise InputError(
            f"the metric {name} gave {len(values)} values for {len(system.sources)} sentences; "
            "return a finite number, or None, for each"
        )
    yield Progress(
        metrics=write_scores(workspace.out, {name: mean_of(values)}, {name: Metric(name, None)})
    )
