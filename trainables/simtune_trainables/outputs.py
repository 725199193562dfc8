"""The `outputs` recipe: another system's translations, scored by the same judges as our models."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Self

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
    Workspace,
)
from simtune_trainables.analysis.catalogue import ALL_METRICS
from simtune_trainables.analysis.subject import Subject
from simtune_trainables.data.parallel import ParallelText, text_stage
from simtune_trainables.data.plain import Plain
from simtune_trainables.data.settings import ScoredData
from simtune_trainables.data.splits import as_list
from simtune_trainables.data.text import line_for_each
from simtune_trainables.decoding.translation import write_decoding
from simtune_trainables.evaluation.graph import score_stages
from simtune_trainables.evaluation.settings import Evaluation, evaluate_section
from simtune_trainables.metrics.alignment import store_links
from simtune_trainables.metrics.counting import Text
from simtune_trainables.metrics.external import Reader
from simtune_trainables.stages import StageSpec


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


class GivenOutputs(StageSpec):
    kind, version, inputs = "decoding", 3, ("text", "hypothesis", "delays", "alignments")
    reader: Reader

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        inputs, text = workspace.inputs, ParallelText.open(workspace.inputs["text"])
        system, links = self.reader.system(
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


class Outputs:
    settings = OutputSettings
    evaluate = evaluate_section("bleu", "al", "hr")
    metrics: Mapping[str, Metric] = ALL_METRICS
    latency_keys: frozenset[str] = frozenset()

    def check_seeds(self, settings: OutputSettings, seeds: Sequence[int]) -> None:
        named = sorted({output.seed for output in settings.outputs if output.seed is not None})
        if named and named != sorted(seeds):
            raise InputError(
                f"outputs: the entries have the seeds {named}, and the sweep has {list(seeds)}; "
                f"write `seeds: {named}`, or give each of the sweep's seeds its entries"
            )

    def graph(
        self, settings: OutputSettings, seed: int, evaluate: Evaluation, final: bool
    ) -> Graph:
        data, rows, decodings = settings.data, [], []
        given = GivenOutputs(reader=Reader(*data.languages, data.marker, data.keeps_tokens))
        for output in settings.of(seed):
            split = data.tests[output.test]
            files = {name: getattr(output, name) for name in ("hypothesis", "delays", "alignments")}
            decodings.append(given.stage(text=text_stage(split, data), **files))
            stages = score_stages(
                output.test, Subject(data, split, evaluate, decodings[-1]), evaluate
            )
            rows.append(Row(output.test, output.latency, stages))
        return Graph(decodings[0], tuple(rows))
