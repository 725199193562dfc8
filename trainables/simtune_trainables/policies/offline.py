"""Full-sentence translation with a bidirectional encoder. It is also what a teacher does."""

import torch
from torch import Tensor

from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import Latency, OfflineSettings


class Offline(FixedPolicy[OfflineSettings]):
    Settings = OfflineSettings
    causal_encoder = False

    def wanted(self, positions: Tensor, latency: Latency) -> Tensor:
        return torch.full_like(positions, torch.iinfo(positions.dtype).max)
