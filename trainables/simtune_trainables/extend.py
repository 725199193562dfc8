"""The names that a user's own loss or policy builds on."""

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.base import Loss
from simtune_trainables.losses.settings import LossSettings
from simtune_trainables.policies.base import Pass, Policy
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import PolicySettings

__all__ = ["Batch", "FixedPolicy", "Loss", "LossSettings", "Pass", "Policy", "PolicySettings"]
