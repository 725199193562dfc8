"""The names that a user's own loss, policy or metric builds on."""

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.base import Loss
from simtune_trainables.losses.cross_entropy import cross_entropy
from simtune_trainables.losses.settings import LossSettings
from simtune_trainables.metrics.plugin import SentenceMetric, SentenceMetricSettings
from simtune_trainables.models.transformer import attend_to_prefix
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Policy, Stream, Term, Written
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import PolicySettings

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
    "SentenceMetric",
    "SentenceMetricSettings",
    "Stream",
    "Term",
    "Written",
    "attend_to_prefix",
    "cross_entropy",
]
