"""The `outputs` recipe: another system's translations, scored by the same judges as our models."""

import collections
import itertools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from simtune.recipe import (
    DataFile,
    Graph,
    InputError,
    Metric,
    Progress,
    Row,
    SettingError,
    Settings,
    Stage,
    Workspace,
)
from simtune_trainables.data.overlap import overlap_stages
from simtune_trainables.data.settings import Data, as_list
from simtune_trainables.evaluation.graph import OutputScoring
from simtune_trainables.evaluation.settings import EvaluateTranslation
from simtune_trainables.metrics.catalogue import METRICS


class Output(Settings):
    hypothesis: DataFile
    delays: DataFile | None = None
    alignments: DataFile | None = None
    """In place of the sweep's aligner."""
    test: str = "test"
    """The name of its test set, where there are several."""
    latency: int | float | None = None
    """The system's own test-time setting, where there are several."""
    seed: int | None = None
    """The one seed of the sweep that it stands for. By default, all."""


class OutputSettings(Settings):
    data: Data
    outputs: Annotated[tuple[Output, ...], BeforeValidator(as_list), Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for seed in {output.seed for output in self.outputs} - {None} or {None}:
            found = collections.Counter((o.test, o.latency) for o in self.of(seed))
            latencies = {output.latency for output in self.outputs}
            if found != dict.fromkeys(itertools.product(self.data.tests, latencies), 1):
                raise SettingError(
                    "outputs",
                    "give exactly one entry for each `latency`, `seed` and `test`, whose names are "
                    + ", ".join(self.data.tests),
                )
        return self

    def of(self, seed: int | None) -> list[Output]:
        return [output for output in self.outputs if output.seed in (None, seed)]


class EvaluateOutputs(EvaluateTranslation):
    metrics: tuple[str, ...] = ("bleu", "al", "hr")


class Outputs:
    settings = OutputSettings
    evaluate = EvaluateOutputs
    metrics: Mapping[str, Metric] = METRICS
    latency_keys: frozenset[str] = frozenset()

    def graph(
        self, settings: OutputSettings, seed: int, evaluate: EvaluateOutputs, final: bool
    ) -> Graph:
        data, rows, decodings = settings.data, [], []
        for output in settings.of(seed):
            scoring = OutputScoring(data, data.tests[output.test], evaluate, test=True)
            inputs: dict[str, Any] = {"text": scoring.text, "hypothesis": output.hypothesis}
            inputs |= {"delays": output.delays} if output.delays else {}
            decodings.append(Stage("decoding", 1, f"{__name__}:build_decoding", {}, inputs))
            stages = scoring.output_stages(decodings[-1], decodings[-1], output.alignments)
            overlap = overlap_stages(output.test, data.tests[output.test], data)
            rows.append(Row(output.test, output.latency, (*stages, *overlap)))
        if not rows:
            raise InputError(f"outputs: no entry has the seed {seed}; list theirs under `seeds`")
        return Graph(decodings[0], tuple(rows))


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
