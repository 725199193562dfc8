"""The rows of a system, and for each the stages that its metrics need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtune.recipe import Code, Metric, Row, Stage
from simtune_trainables.analysis import catalogue
from simtune_trainables.data.lengths import length_stages
from simtune_trainables.data.overlap import overlap_stages
from simtune_trainables.data.parallel import text_stage
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.evaluation.settings import EvaluateTranslation, Ibm2
from simtune_trainables.metrics.catalogue import ALIGNMENT_METRICS
from simtune_trainables.models.reference import hub_stage
from simtune_trainables.policies.settings import POLICIES, Latency, PolicySettings
from simtune_trainables.training.settings import on_gpu


@dataclass(frozen=True)
class System:
    model: Stage
    base: Stage
    """The model that it was fine-tuned from, or itself."""
    policy: PolicySettings
    caps: Stage | None = None
    """How long its outputs may grow."""


def scored_rows(
    system: System, data: Data, evaluate: EvaluateTranslation, final: bool
) -> tuple[Row, ...]:
    splits = {"valid": data.validation, **(data.tests if final else {})}
    return tuple(
        Row(
            name,
            latency,
            (
                *ModelScoring(data, split, evaluate, name != "valid", system, latency).stages(),
                *overlap_stages(name, split, data),
                *length_stages(system.model, data),
            ),
        )
        for name, split in splits.items()
        for latency in evaluate.latencies(system.policy)
    )


def _stage(
    kind: str, version: int, build: str, settings: Mapping[str, Any], **inputs: Stage | Code | Path
) -> Stage:
    return Stage(kind, version, f"simtune_trainables.{build}", settings, inputs)


def _analysis(name: str, module: str, settings: Mapping[str, Any], **inputs: Stage | Code) -> Stage:
    build = f"analysis.{module}:build_{name}"
    return _stage("analysis", 2, build, {"analysis": name, **settings}, **inputs)


class OutputScoring:
    """What can be measured on any system's output on one split.

    The metrics that `evaluate.analyses` and its neighbours add are for test sets alone.
    """

    def __init__(self, data: Data, split: Split, evaluate: EvaluateTranslation, test: bool) -> None:
        self.data, self.split, self.evaluate = data, split, evaluate
        self.text = text_stage(split, data)
        self._wanted = {*evaluate.metrics, *(evaluate.added_metrics() if test else ())}
        self.bleu = evaluate.bleu.model_dump() | {"language": data.target}
        self.source_bleu = self.bleu | {"tokenize": None, "language": data.source}

    def wants(self, metrics: Mapping[str, Metric]) -> bool:
        return not self._wanted.isdisjoint(metrics)

    def scores(self, decoding: Stage) -> Stage:
        build = "metrics.stages:build_output_scores"
        return _stage("scoring", 3, build, self.bleu, decoding=decoding, text=self.text)

    def alignment(self, decoding: Stage) -> Stage:
        """A decoding that was given `alignments` holds its own links."""
        build, inputs = "metrics.stages:build_alignment_scores", {"decoding": decoding}
        if "alignments" in decoding.inputs:
            return _stage("scoring", 3, build, {}, text=self.text, **inputs)
        aligner = self._aligner()
        settings = {"aligner": self.evaluate.aligner.type, "name": aligner.settings.get("name")}
        return _stage("scoring", 3, build, settings, text=self.text, aligner=aligner, **inputs)

    def _aligner(self) -> Stage:
        aligner, data = self.evaluate.aligner, self.data
        if not isinstance(aligner, Ibm2):
            build = "simtune_trainables.metrics.mbert:build_aligner"
            return hub_stage("aligner", build, aligner.model, {"type": "mbert"})
        pairs = text_stage(data.resolve(aligner.train or data.train, "train"), data)
        return _stage("aligner", 2, "metrics.stages:build_aligner", {"type": "ibm2"}, text=pairs)

    def round_trip(self, decoding: Stage) -> Stage:
        assert self.evaluate.round_trip
        reverse = self.evaluate.round_trip.stage(self.data.target, self.data.source)
        inputs = {"model": reverse, "text": self.text, "decoding": decoding}
        return _analysis("round_trip", "round_trip", self.source_bleu, **inputs)

    def output_stages(self, decoding: Stage, base: Stage) -> Iterator[Stage]:
        """Without labels, the `base` decoding says which sources count as hallucinated."""
        evaluate = self.evaluate
        yield self.scores(decoding)
        if self.wants(ALIGNMENT_METRICS):
            yield self.alignment(decoding)
        if evaluate.round_trip and self.wants(catalogue.ROUND_TRIP):
            yield self.round_trip(decoding)
        if self.wants(catalogue.ANALYSES["subsets"] | catalogue.ROUND_TRIP_SUBSETS):
            inputs = {"text": self.text, "scores": self.scores(decoding)} | self.judge(base)
            inputs |= {"round_trip": self.round_trip(decoding)} if evaluate.round_trip else {}
            yield _analysis("subsets", "subsets", {}, **inputs)
        if self.wants(catalogue.FLUENCY):
            model = self.judge_stage(
                "language_model", "fluency", evaluate.language_model.effective(with_pieces=True)
            )
            yield _analysis("fluency", "fluency", {}, language_model=model, decoding=decoding)
        for name, metric in evaluate.plugins().items():
            if name in self._wanted:
                settings = {"name": name, "metric": metric.model_dump(mode="json")}
                own = {"metric": source} if (source := metric.source()) else {}
                build = "metrics.stages:build_plugin_scores"
                yield _stage(
                    "scoring", 2, build, settings, decoding=decoding, text=self.text, **own
                )

    def judge(self, decoding: Stage) -> dict[str, Stage]:
        return {} if self.data.is_labelled(self.split) else {"judge": self.alignment(decoding)}

    def judge_stage(
        self, kind: str, module: str, settings: Mapping[str, Any], **inputs: Stage
    ) -> Stage:
        """A probe or a language model. It learns from the training text, without any noise."""
        build = f"simtune_trainables.analysis.{module}:build_{kind}"
        text = text_stage(self.data.training, self.data)
        inputs = {"text": text, **inputs}
        return Stage(kind, 1, build, settings, inputs, training=True, on_gpu=on_gpu(settings))


class ModelScoring(OutputScoring):
    """With the model at hand, at one latency."""

    def __init__(
        self,
        data: Data,
        split: Split,
        evaluate: EvaluateTranslation,
        test: bool,
        system: System,
        latency: Latency,
    ) -> None:
        super().__init__(data, split, evaluate, test)
        self._system, self._latency = system, latency
        self._search: dict[str, Any] = {"latency": latency}
        if evaluate.beam > 1 and system.policy.type == "offline":
            self._search["beam"] = evaluate.beam

    def _reading(self, model: Stage) -> dict[str, Stage | Code]:
        """The inputs of a stage that runs a model on the split."""
        inputs: dict[str, Stage | Code] = {"model": model, "text": self.text}
        if self._system.caps:
            inputs["caps"] = self._system.caps
        policy = self._system.policy.type
        # A model that was imported, and not trained here, lacks a user's policy in its own key.
        if policy not in POLICIES and "policy" not in model.inputs:
            inputs["policy"] = Code(policy)
        return inputs

    def stages(self) -> Iterator[Stage]:
        evaluate, model, base = self.evaluate, self._system.model, self._system.base
        inputs, analyses = self._reading(model), catalogue.ANALYSES
        yield from self.output_stages(self._decoding(model), self._decoding(base))
        if self.wants(catalogue.ENTROPY):
            settings = evaluate.entropy.model_dump() | {"latency": self._latency}
            yield _analysis("entropy", "entropy", settings, **inputs)
        if self.wants(analyses["features"]):
            yield self._features(model)
        if self.wants(analyses["detector"]):
            # Fine-tuning can invert its main feature.
            yield _analysis("detector", "detector", {}, features=self._features(base))
        if self.wants(analyses["unknown"]):
            yield _analysis(
                "unknown", "unknown", {}, scores=self.scores(self._decoding(model)), **inputs
            )
        if self.wants(analyses["perturbation"]):
            settings = evaluate.perturbation.model_dump() | self._search | self.bleu
            yield _analysis("perturbation", "perturbation", settings, **inputs)
        if self.wants(catalogue.PROBE):
            budget = evaluate.probe.effective(with_pieces=False)
            probe = self.judge_stage("probe", "probe", budget, model=model)
            settings = budget | self.source_bleu
            yield _analysis("reconstruction", "probe", settings, probe=probe, **inputs)

    def _decoding(self, model: Stage) -> Stage:
        build = "decoding.text:build_decoding"
        return _stage("decoding", 3, build, self._search, **self._reading(model))

    def _features(self, model: Stage) -> Stage:
        settings = self.evaluate.features.model_dump() | self._search
        judge = self.judge(self._decoding(model))
        return _analysis("features", "features", settings, **self._reading(model), **judge)
