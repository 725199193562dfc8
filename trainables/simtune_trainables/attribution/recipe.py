"""The stages of one fine-tuned model: its base, its pairs in the base's pieces, and training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from simtune.recipe import Graph, Metric, Stage
from simtune_trainables.analysis.catalogue import ALL_METRICS
from simtune_trainables.attribution.settings import AttributionSettings
from simtune_trainables.attribution.training import EpochCheck, FineTuningStage
from simtune_trainables.data.parallel import text_stage, validation_stage
from simtune_trainables.evaluation.graph import System
from simtune_trainables.evaluation.settings import Evaluation, evaluate_section
from simtune_trainables.kd_simt.recipe import POLICY_LATENCIES, KDSiMT
from simtune_trainables.kd_simt.training import own_pairs, training_stage
from simtune_trainables.models.usage import FittedCaps
from simtune_trainables.plugins import code_of
from simtune_trainables.training.warm_start import BasePairs


class Attribution:
    settings = AttributionSettings
    evaluate = evaluate_section("bleu", "al", "hr", "csd", "attribution_entropy")
    metrics: Mapping[str, Metric] = ALL_METRICS
    latency_keys = frozenset(
        {"test_policy.latency", *(f"base.kd_simt.policy.{key}" for key in POLICY_LATENCIES)}
    )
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
        self, settings: AttributionSettings, seed: int, evaluate: Evaluation, final: bool
    ) -> Graph:
        given, data = settings.base, settings.data
        if given.kd_simt:
            base = training_stage(given.kd_simt, seed if given.seed is None else given.seed)
        else:
            base = given.stage(data.source, data.target)
        corpus, train = _pairs(settings, base), settings.train
        model = _fine_tuning(settings, base, corpus, seed) if train.updates else base
        # The untouched base gets the same caps, or they would count as an effect of fine-tuning.
        caps = FittedCaps(least=given.usage.caps).stage(corpus=corpus)
        by_epochs = train.updates and train.epochs and train.warmup
        checks = (EpochCheck(train=train).stage(corpus=corpus),) if by_epochs else ()
        rule = settings.test_policy or given.usage.rule
        return System(data, model, given.policy, rule, caps, base, checks).graph(evaluate, final)


def _pairs(settings: AttributionSettings, base: Stage) -> Stage:
    data, inline = settings.data, settings.base.kd_simt
    text, pairs = text_stage(data.training, data), BasePairs.of(data)
    if inline and (base.inputs.get("train"), BasePairs.of(inline.data)) == (text, pairs):
        return own_pairs(inline)
    return pairs.stage(text=text, model=base)


def _fine_tuning(settings: AttributionSettings, base: Stage, corpus: Stage, seed: int) -> Stage:
    data, term = settings.data, settings.attribution if settings.attribution.weight else None
    spec = FineTuningStage(
        seed=seed,
        train=settings.train,
        dropout=settings.model.dropout,
        attribution=term,
        adapter=settings.adapter,
    )
    texts = {"train": text_stage(data.training, data), "valid": validation_stage(data)}
    stage = spec.stage(base=base, corpus=corpus, policy=code_of(settings.base.policy.type), **texts)
    return replace(stage, version=settings.base.fine_tuning_version)
