"""The stages of one fine-tuned model: its base, its pairs in the base's pieces, and training."""

from collections.abc import Mapping
from typing import Any, ClassVar

from simtune.recipe import Code, Graph, Metric, Stage
from simtune_trainables.attribution.settings import AttributionSettings, EvaluateAttribution
from simtune_trainables.data.parallel import corpus_settings, text_stage, validation_stage
from simtune_trainables.evaluation.graph import System, scored_rows
from simtune_trainables.kd_simt.recipe import KDSiMT, training_stage
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.policies.settings import POLICIES
from simtune_trainables.training.settings import on_gpu

_BUILD = "simtune_trainables.attribution.training"


class Attribution:
    settings = AttributionSettings
    evaluate = EvaluateAttribution
    metrics: Mapping[str, Metric] = METRICS
    latency_keys = frozenset(f"base.kd_simt.{key}" for key in KDSiMT.latency_keys)
    switches: ClassVar[Mapping[str, str]] = {
        f"base.kd_simt.{key}": f"base.kd_simt.{switch}" for key, switch in KDSiMT.switches.items()
    }
    # The paper's baseline is the control: training for longer changes a model by itself.
    variants: ClassVar[Mapping[str, Any]] = {
        "base": {"train.updates": 0, "attribution.weight": 0},
        "control": {"attribution.weight": 0},
        "attribution": {"against": "control"},
    }

    def graph(
        self, settings: AttributionSettings, seed: int, evaluate: EvaluateAttribution, final: bool
    ) -> Graph:
        given, data = settings.base, settings.data
        if given.kd_simt:
            base = training_stage(given.kd_simt, seed if given.seed is None else given.seed)
        else:
            base = given.stage(data.source, data.target)
        model = _fine_tuning(settings, base, seed) if settings.train.updates else base
        rows = scored_rows(System(model, base, given.policy), data, evaluate, final)
        return Graph(model, rows, adaptive=given.policy.adaptive)


def _fine_tuning(settings: AttributionSettings, base: Stage, seed: int) -> Stage:
    data, inline, train = settings.data, settings.base.kd_simt, settings.train
    text = text_stage(data.training, data)
    inputs: dict[str, Stage | Code] = {"base": base, "train": text}
    inputs["valid"] = validation_stage(data)
    if inline and (base.inputs["train"], corpus_settings(inline.data)) == (
        text,
        corpus_settings(data),
    ):
        corpus = base.inputs["corpus"]
        assert isinstance(corpus, Stage)
    else:
        sources = {"text": text, "model": base}
        corpus = Stage("corpus", 1, f"{_BUILD}:build_pairs", corpus_settings(data), sources)
    inputs["corpus"] = corpus
    if settings.base.policy.type not in POLICIES:
        inputs["policy"] = Code(settings.base.policy.type)
    # What follows from the number of updates must wait until an epoch's length is known.
    schedule = (
        train.model_dump(mode="json", exclude={"keep_last"}) if train.epochs else train.effective()
    )
    effective = {"seed": seed, "train": schedule, "dropout": settings.model.dropout}
    return Stage(
        "finetuning",
        1,
        f"{_BUILD}:build_fine_tuning",
        effective | settings.attribution.effective(),
        inputs,
        training=True,
        keep_checkpoints=train.kept_checkpoints,
        on_gpu=on_gpu(effective),
    )
