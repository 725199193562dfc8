"""The stages of one KD-SiMT model: text, corpus, teacher, training, decoding and scoring."""

from collections.abc import Mapping
from typing import ClassVar

from simtune.recipe import Graph, Metric
from simtune_trainables.analysis.catalogue import ALL_METRICS
from simtune_trainables.evaluation.graph import System
from simtune_trainables.evaluation.settings import Evaluation, evaluate_section
from simtune_trainables.kd_simt.settings import KDSettings
from simtune_trainables.kd_simt.training import own_pairs, training_stage
from simtune_trainables.models.caps import LEAST
from simtune_trainables.models.usage import FittedCaps

POLICY_LATENCIES = ("k", "latency_weight", "variance_weight", "first_wait", "states")


class KDSiMT:
    settings = KDSettings
    evaluate = evaluate_section("bleu", "al", "hr", "csd")
    metrics: Mapping[str, Metric] = ALL_METRICS
    latency_keys = frozenset({"test_policy.latency", *(f"policy.{k}" for k in POLICY_LATENCIES)})
    switches: ClassVar[Mapping[str, str]] = {"kd.losses": "kd.enabled"}

    def graph(self, settings: KDSettings, seed: int, evaluate: Evaluation, final: bool) -> Graph:
        model = training_stage(settings, seed)
        # The untouched base gets the same caps, or they would count as an effect of training.
        least = settings.base.usage.caps if settings.base else LEAST
        caps = FittedCaps(least=least).stage(corpus=own_pairs(settings))
        system = System(settings.data, model, settings.policy, settings.test_policy, caps)
        return system.graph(evaluate, final)
