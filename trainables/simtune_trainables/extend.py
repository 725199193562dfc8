"""The names that a user's own loss, policy, test-time rule or metric builds on."""

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.base import Loss
from simtune_trainables.losses.settings import LossSettings
from simtune_trainables.metrics.plugin import SentenceMetric, SentenceMetricSettings
from simtune_trainables.networks.base import attend_to_prefix
from simtune_trainables.policies.base import (
    Lesson,
    Outcome,
    Pass,
    Policy,
    Stream,
    Term,
    Written,
    sum_in_chunks,
)
from simtune_trainables.policies.cross_entropy import cross_entropy
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import PolicySettings
from simtune_trainables.rules.base import Rule, Step

__all__ = [
    "Batch",
    "FixedPolicy",
    "Lesson",
    "Loss",
    "LossSettings",
    "Outcome",
    "Pass",
    "Policy",
    "PolicySettings",
    "Rule",
    "SentenceMetric",
    "SentenceMetricSettings",
    "Step",
    "Stream",
    "Term",
    "Written",
    "attend_to_prefix",
    "cross_entropy",
    "sum_in_chunks",
]
