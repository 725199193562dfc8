"""The stages of one KD-SiMT model: text, corpus, teacher, training, decoding and scoring."""

from collections.abc import Mapping
from typing import ClassVar

from simtune.recipe import Code, Graph, Metric, Stage
from simtune_trainables.data.parallel import corpus_settings, text_stage, validation_stage
from simtune_trainables.data.settings import Data
from simtune_trainables.evaluation.graph import System, scored_rows
from simtune_trainables.evaluation.settings import EvaluateTranslation
from simtune_trainables.kd_simt.settings import Distillation, KDSettings, LateAttribution
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.models.caps import caps_stage
from simtune_trainables.policies.settings import POLICIES, OfflineSettings
from simtune_trainables.training.settings import on_gpu

_PACKAGE = "simtune_trainables"


class KDSiMT:
    settings = KDSettings
    evaluate = EvaluateTranslation
    metrics: Mapping[str, Metric] = METRICS
    latency_keys = frozenset(
        f"policy.{key}"
        for key in ("k", "latency_weight", "variance_weight", "first_wait", "states")
    )
    switches: ClassVar[Mapping[str, str]] = {"kd.losses": "kd.enabled"}

    def graph(
        self, settings: KDSettings, seed: int, evaluate: EvaluateTranslation, final: bool
    ) -> Graph:
        model = training_stage(settings, seed)
        system = System(model, model, settings.policy, caps_stage(corpus_stage(settings.data)))
        rows = scored_rows(system, settings.data, evaluate, final)
        return Graph(model, rows, adaptive=settings.policy.adaptive)


def corpus_stage(data: Data) -> Stage:
    return Stage(
        "corpus",
        1,
        f"{_PACKAGE}.data.corpus:build_corpus",
        {"subwords": data.subwords.model_dump(exclude_none=True), **corpus_settings(data)},
        {"text": text_stage(data.training, data)},
    )


def training_stage(settings: KDSettings, seed: int) -> Stage:
    data, kd = settings.data, settings.effective_distillation()
    inputs: dict[str, Stage | Code] = {
        "corpus": corpus_stage(data),
        "train": text_stage(data.training, data),
        "valid": validation_stage(data),
    }
    effective = {
        "seed": seed,
        "model": settings.model.model_dump(exclude={"preset"}),
        "policy": settings.policy.model_dump(mode="json"),
        "train": settings.train.effective(),
        **settings.attribution.effective(),
    }
    if settings.policy.type not in POLICIES:
        inputs["policy"] = Code(settings.policy.type)
    if kd is not None:
        effective["kd"] = kd
        for name, loss in kd.get("losses", {}).items():
            inputs[f"loss.{name}"] = Code(loss["type"])
        if kd["teacher"] == "frozen":
            # Exactly the offline model of these settings, so a sweep that has one trains it once.
            plain = {
                "policy": OfflineSettings(),
                "kd": Distillation(enabled=False),
                "attribution": LateAttribution(),
            }
            inputs["teacher"] = training_stage(settings.model_copy(update=plain), seed)
    return Stage(
        "training",
        1,
        f"{_PACKAGE}.kd_simt.training:build_training",
        effective,
        inputs,
        training=True,
        keep_checkpoints=settings.train.kept_checkpoints,
        on_gpu=on_gpu(effective),
    )
