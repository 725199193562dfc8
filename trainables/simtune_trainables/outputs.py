"""The `outputs` recipe: another system's translations, scored by the same judges as our models."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from simtune.recipe import (
    DataFile,
    Graph,
    Metric,
    Progress,
    Row,
    SettingError,
    Settings,
    Stage,
    Workspace,
)
from simtune_trainables.data.settings import Data
from simtune_trainables.evaluation.graph import OutputScoring
from simtune_trainables.evaluation.settings import EvaluateTranslation
from simtune_trainables.metrics.catalogue import METRICS


class Files(Settings):
    hypothesis: DataFile
    delays: DataFile | None = None
    alignments: DataFile | None = None
    """In place of the sweep's aligner."""


class OutputSettings(Settings):
    data: Data
    outputs: dict[str, Files]
    """By test set."""
    latency: float | None = None
    """The system's own test-time setting. Rows that differ in this, and in files, form a curve."""

    @field_validator("outputs", mode="before")
    @classmethod
    def _name_a_single_test_set(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, Mapping) and not any(isinstance(v, Mapping) for v in given.values()):
            return {"test": Files.model_validate(given, context=info.context)}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outputs.keys() != self.data.tests.keys():
            names = ", ".join(self.data.tests)
            raise SettingError("outputs", f"give {{hypothesis: FILE}} for each test set: {names}")
        return self


class EvaluateOutputs(EvaluateTranslation):
    metrics: tuple[str, ...] = ("bleu", "al", "hr")


class Outputs:
    settings = OutputSettings
    evaluate = EvaluateOutputs
    metrics: Mapping[str, Metric] = METRICS
    latency_keys = frozenset({"latency", "outputs"})

    def graph(
        self, settings: OutputSettings, seed: int, evaluate: EvaluateOutputs, final: bool
    ) -> Graph:
        rows, decodings = [], {}
        for name, split in settings.data.tests.items():
            files, scoring = (
                settings.outputs[name],
                OutputScoring(settings.data, split, evaluate, True),
            )
            inputs: dict[str, Any] = {"text": scoring.text, "hypothesis": files.hypothesis}
            inputs |= {"delays": files.delays} if files.delays else {}
            decoding = decodings[name] = Stage(
                "decoding", 1, f"{__name__}:build_decoding", {}, inputs
            )
            stages = scoring.output_stages(decoding, decoding, files.alignments)
            rows.append(Row(name, settings.latency, tuple(stages)))
        return Graph(next(iter(decodings.values())), tuple(rows))


def build_decoding(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    from simtune_trainables.data.parallel import ParallelText
    from simtune_trainables.data.text import line_for_each
    from simtune_trainables.decoding.translation import write_decoding
    from simtune_trainables.metrics.external import system_of

    inputs, text = workspace.inputs, ParallelText.open(workspace.inputs["text"])
    sources, *references = (list(text.sentences(side)) for side in range(text.references + 1))
    outputs = line_for_each(inputs["hypothesis"], text.length)
    system = system_of(sources, outputs, references, inputs.get("delays"))
    write_decoding(workspace.out, system.translations, (system.source_unit, system.target_unit))
    yield Progress()
