"""Wait-k (Ma et al. 2019) and multipath wait-k (Elbayad et al. 2020): g_i = min(k + i − 1, S).

Ma et al. encode each prefix anew in both directions, and Elbayad et al. recompute earlier decoder
states at test time. Here the encoder is causal and states stay as written, as in training.
"""

import torch
from torch import Tensor

from simtune_trainables.data.batches import Batch
from simtune_trainables.policies.base import S
from simtune_trainables.policies.fixed import FixedPolicy
from simtune_trainables.policies.settings import Latency, MultipathSettings, WaitKSettings


class _Waiting(FixedPolicy[S]):
    def wanted(self, positions: Tensor, latency: Latency) -> Tensor:
        assert isinstance(latency, int)
        return positions + (latency - 1)


class WaitK(_Waiting[WaitKSettings]):
    Settings = WaitKSettings


class Multipath(_Waiting[MultipathSettings]):
    """One model for every k, trained on a k drawn anew for each batch."""

    Settings = MultipathSettings

    def training_latency(self, batch: Batch) -> Latency:
        longest = batch.longest_source
        return int(torch.randint(1, min(longest, self.settings.max_k or longest) + 1, ()))
