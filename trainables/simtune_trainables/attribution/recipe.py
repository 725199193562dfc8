"""The stages of one fine-tuned model: its base, its pairs in the base's pieces, and training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from simtune.recipe import Code, Graph, Metric, Stage
from simtune_trainables.attribution.settings import AttributionSettings, EvaluateAttribution
from simtune_trainables.data.parallel import corpus_settings, text_stage, validation_stage
from simtune_trainables.evaluation.graph import System, scored_rows
from simtune_trainables.kd_simt.recipe import KDSiMT, corpus_stage, training_stage
from simtune_trainables.metrics.catalogue import METRICS
from simtune_trainables.models.caps import caps_stage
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
        corpus, train = _pairs(settings, base), settings.train
        model = _fine_tuning(settings, base, corpus, seed) if train.updates else base
        # The untouched base gets the same caps, or they would count as an effect of fine-tuning.
        system = System(model, base, given.policy, caps_stage(corpus, given.caps))
        rows = scored_rows(system, data, evaluate, final)
        if train.updates and train.epochs and train.warmup:
            # A stage of its own, since a fine-tuning that is in the store is not run again.
            schedule = {"train": model.settings["train"]}
            check = Stage("check", 1, f"{_BUILD}:check_epochs", schedule, {"corpus": corpus})
            rows = tuple(replace(row, scores=(*row.scores, check)) for row in rows)
        return Graph(model, rows, adaptive=given.policy.adaptive)


def _pairs(settings: AttributionSettings, base: Stage) -> Stage:
    data, inline = settings.data, settings.base.kd_simt
    text, kept = text_stage(data.training, data), corpus_settings(data)
    if inline and (base.inputs["train"], corpus_settings(inline.data)) == (text, kept):
        return corpus_stage(inline.data)
    return Stage("corpus", 1, f"{_BUILD}:build_pairs", kept, {"text": text, "model": base})


def _fine_tuning(settings: AttributionSettings, base: Stage, corpus: Stage, seed: int) -> Stage:
    data, train = settings.data, settings.train
    inputs: dict[str, Stage | Code] = {
        "base": base,
        "train": text_stage(data.training, data),
        "valid": validation_stage(data),
        "corpus": corpus,
    }
    if settings.base.policy.type not in POLICIES:
        inputs["policy"] = Code(settings.base.policy.type)
    # What follows from the number of updates must wait until an epoch's length is known.
    schedule = (
        train.model_dump(mode="json", exclude={"keep_last"}) if train.epochs else train.effective()
    )
    effective = {"seed": seed, "train": schedule, "dropout": settings.model.dropout}
    return Stage(
        "finetuning",
        # Version 1 trained Marian's position tables and lost them. Other families are as they were.
        2 if settings.base.may_be_marian else 1,
        f"{_BUILD}:build_fine_tuning",
        effective | settings.attribution.effective(),
        inputs,
        training=True,
        keep_checkpoints=train.kept_checkpoints,
        on_gpu=on_gpu(effective),
    )
