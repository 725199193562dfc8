"""A policy of one's own: read `size` pieces, write as many, and so on."""

from torch import Tensor

from simtune_trainables.extend import FixedPolicy, PolicySettings


class InChunksSettings(PolicySettings):
    size: int = 3


class InChunks(FixedPolicy[InChunksSettings]):
    Settings = InChunksSettings

    def wanted(self, positions: Tensor, latency: float | None) -> Tensor:
        size = self.settings.size
        return (positions + size - 1) // size * size
