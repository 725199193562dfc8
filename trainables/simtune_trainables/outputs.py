"""The `outputs` recipe: another system's translations, scored by the same judges as our models."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simtune._shared import normal_name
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
from simtune_trainables.data.settings import ScoredData, as_list
from simtune_trainables.evaluation.graph import OutputScoring
from simtune_trainables.evaluation.settings import EvaluateTranslation
from simtune_trainables.metrics.catalogue import METRICS


class Output(Settings):
    hypothesis: DataFile
    """A sentence a line, or SimulEval's instances.log."""
    delays: DataFile | None = None
    alignments: DataFile | None = None
    """In place of the sweep's aligner."""
    test: Annotated[str, AfterValidator(normal_name)] = "test"
    """The name of its test set, where there are several."""
    latency: int | float | None = None
    """The system's own test-time setting, where there are several."""
    seed: int | None = None
    """The one seed of the sweep that it stands for. By default, all."""


class OutputSettings(Settings):
    data: ScoredData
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

    def check_seeds(self, settings: OutputSettings, seeds: Sequence[int]) -> None:
        named = sorted({output.seed for output in settings.outputs if output.seed is not None})
        if named and named != sorted(seeds):
            raise InputError(
                f"outputs: the entries have the seeds {named}, and the sweep has {list(seeds)}; "
                f"write `seeds: {named}`, or give each of the sweep's seeds its entries"
            )

    def graph(
        self, settings: OutputSettings, seed: int, evaluate: EvaluateOutputs, final: bool
    ) -> Graph:
        data, rows, decodings = settings.data, [], []
        reading = {
            "source_language": data.source,
            "target_language": data.target,
            "marker": data.marker,
            "keep_tokens": data.keeps_tokens,
        }
        for output in settings.of(seed):
            scoring = OutputScoring(data, data.tests[output.test], evaluate, test=True)
            files = {name: getattr(output, name) for name in ("hypothesis", "delays", "alignments")}
            inputs = {"text": scoring.text} | {name: path for name, path in files.items() if path}
            decodings.append(Stage("decoding", 3, f"{__name__}:build_decoding", reading, inputs))
            stages = scoring.output_stages(decodings[-1], decodings[-1])
            overlap = overlap_stages(output.test, data.tests[output.test], data)
            rows.append(Row(output.test, output.latency, (*stages, *overlap)))
        return Graph(decodings[0], tuple(rows))


def build_decoding(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    from simtune_trainables.data.parallel import ParallelText
    from simtune_trainables.data.plain import Plain
    from simtune_trainables.data.text import line_for_each
    from simtune_trainables.decoding.translation import write_decoding
    from simtune_trainables.metrics.alignment import store_links
    from simtune_trainables.metrics.counting import Text
    from simtune_trainables.metrics.external import Reader

    inputs, text = workspace.inputs, ParallelText.open(workspace.inputs["text"])
    system, links = Reader(**settings).system(
        Text(list(text.given_source()), text.unit(0)),
        inputs["hypothesis"],
        line_for_each(inputs["hypothesis"], text.length),
        [
            [Plain(line, tuple(line.split())) for line in text.sentences(side)]
            for side in range(1, text.references + 1)
        ],
        inputs.get("delays"),
        inputs.get("alignments"),
    )
    write_decoding(workspace.out, system.translations, (system.source_unit, system.target_unit))
    if links is not None:
        store_links(workspace.out, links)
    yield Progress()
