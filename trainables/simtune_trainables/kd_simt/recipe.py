"""The stages of one KD-SiMT model: text, corpus, teacher, training, decoding and scoring."""

from collections.abc import Mapping
from pathlib import Path

from simtune.recipe import Graph, Metric, Row, Stage, plugin_source
from simtune_trainables.data.parallel import corpus_settings, text_stage
from simtune_trainables.data.settings import Data, Split
from simtune_trainables.kd_simt.settings import Distillation, KDSettings
from simtune_trainables.metrics.catalogue import ALIGNMENT_METRICS, METRICS
from simtune_trainables.metrics.settings import EvaluateTranslation
from simtune_trainables.policies.settings import POLICIES, Latency, OfflineSettings

_PACKAGE = "simtune_trainables"


class KDSiMT:
    settings = KDSettings
    evaluate = EvaluateTranslation
    metrics: Mapping[str, Metric] = METRICS
    latency_keys = frozenset(
        f"policy.{key}"
        for key in ("k", "latency_weight", "variance_weight", "first_wait", "states")
    )

    def graph(
        self, settings: KDSettings, seed: int, evaluate: EvaluateTranslation, final: bool
    ) -> Graph:
        data = settings.data
        model = _training(settings, seed)
        splits = {"valid": data.validation, **(data.tests if final else {})}
        rows = (
            Row(name, latency, _scores(model, split, latency, data, evaluate))
            for name, split in splits.items()
            for latency in evaluate.latencies(settings.policy)
        )
        return Graph(model, tuple(rows), adaptive=settings.policy.adaptive)


def _training(settings: KDSettings, seed: int) -> Stage:
    data, kd = settings.data, settings.effective_distillation()
    text = text_stage(data.training, data)
    corpus = Stage(
        "corpus",
        1,
        f"{_PACKAGE}.data.corpus:build_corpus",
        {"subwords": data.subwords.model_dump(exclude_none=True), **corpus_settings(data)},
        {"text": text},
    )
    inputs: dict[str, Stage | Path] = {
        "corpus": corpus,
        "train": text,
        "valid": text_stage(data.validation, data),
    }
    effective = {
        "seed": seed,
        "model": settings.model.model_dump(exclude={"preset"}),
        "policy": settings.policy.model_dump(mode="json"),
        "train": settings.train.effective(),
    }
    if settings.policy.type not in POLICIES:
        inputs["policy"] = plugin_source(settings.policy.type)
    if kd is not None:
        effective["kd"] = kd
        for name, loss in kd.get("losses", {}).items():
            inputs[f"loss.{name}"] = plugin_source(loss["type"])
        if kd["teacher"] == "frozen":
            # Exactly the offline model of these settings, so a sweep that has one trains it once.
            plain = {"policy": OfflineSettings(), "kd": Distillation(enabled=False)}
            inputs["teacher"] = _training(settings.model_copy(update=plain), seed)
    return Stage(
        "training",
        1,
        f"{_PACKAGE}.kd_simt.training:build_training",
        effective,
        inputs,
        training=True,
        keep_checkpoints=settings.train.keep_last,
    )


def _scores(
    model: Stage, split: Split, latency: Latency, data: Data, evaluate: EvaluateTranslation
) -> tuple[Stage, ...]:
    text = text_stage(split, data)
    decoding = Stage(
        "decoding",
        1,
        f"{_PACKAGE}.decoding.text:build_decoding",
        {"latency": latency},
        {"model": model, "text": text},
    )
    inputs = {"decoding": decoding, "text": text}
    stages = f"{_PACKAGE}.metrics.stages"
    bleu = evaluate.bleu.model_dump() | {"language": data.target}
    scores = [Stage("scoring", 1, f"{stages}:build_output_scores", bleu, inputs)]
    if ALIGNMENT_METRICS.keys() & evaluate.metrics:
        pairs = text_stage(data.resolve(evaluate.aligner.train or data.train, "train"), data)
        aligner = Stage("aligner", 1, f"{stages}:build_aligner", {"type": "ibm2"}, {"text": pairs})
        inputs = inputs | {"aligner": aligner}
        scores.append(Stage("scoring", 1, f"{stages}:build_alignment_scores", {}, inputs))
    return tuple(scores)
