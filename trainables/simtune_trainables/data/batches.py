"""Batches of about equal token counts, in an order that depends on the seed alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.tokenizer import BOS, PAD


@dataclass(frozen=True)
class Batch:
    """Pieces as [batch, length]. Each sentence ends in EOS and is padded on the right."""

    source: Tensor
    target: Tensor

    @cached_property
    def source_mask(self) -> Tensor:
        """True at real positions."""
        return self.source != PAD

    @cached_property
    def target_mask(self) -> Tensor:
        """True at real positions."""
        return self.target != PAD

    @cached_property
    def target_pieces(self) -> Tensor:
        """The real ones, in one row."""
        return self.real(self.target)

    @cached_property
    def real_rows(self) -> Tensor:
        """Where they are in the flattened target."""
        return self.target_mask.flatten().nonzero()[:, 0]

    @cached_property
    def longest_source(self) -> int:
        return int(self.source_mask.sum(dim=1).max())

    def real(self, values: Tensor) -> Tensor:
        """`values[target_mask]`, without making the host wait for a GPU to count the mask."""
        return values.flatten(0, 1).index_select(0, self.real_rows)

    @cached_property
    def positions(self) -> Tensor:
        """The target's positions, from 1."""
        return torch.arange(1, self.target.shape[1] + 1, device=self.target.device)

    @cached_property
    def previous(self) -> Tensor:
        """The decoder's input: BOS, then the target without its last column."""
        return torch.nn.functional.pad(self.target[:, :-1], (1, 0), value=BOS)

    def to(self, device: torch.device) -> "Batch":
        moved = Batch(send(self.source, device), send(self.target, device))
        # These two are worked out here, since on a GPU the host would have to wait for them.
        vars(moved).update(
            real_rows=send(self.real_rows, device), longest_source=self.longest_source
        )
        return moved


def send(values: Tensor, device: torch.device) -> Tensor:
    """From the host. A copy from pageable memory would wait for all that the GPU has queued."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def pad(sentences: Sequence[Sequence[int]]) -> Tensor:
    return pad_sequence([torch.tensor(s) for s in sentences], batch_first=True, padding_value=PAD)


def pack(order: NDArray[np.int64], sizes: NDArray[np.int64], limit: int) -> list[NDArray[np.int64]]:
    """Cut `order` into runs whose count times largest size is within `limit`, or single items."""
    cuts, count, largest = [], 0, 0
    for position, size in enumerate(sizes[order].tolist()):
        largest = max(largest, size)
        if count and (count + 1) * largest > limit:
            cuts.append(position)
            count, largest = 0, size
        count += 1
    return np.split(order, cuts) if len(order) else []


def by_length(sizes: Sequence[int], limit: int) -> list[list[int]]:
    """The indices of `sizes`, in groups of like size that `pack` into `limit`."""
    array = np.array(sizes, dtype=np.int64)
    return [group.tolist() for group in pack(array.argsort(kind="stable"), array, limit)]


class BatchStream:
    """Endless epochs over a corpus. `epoch` and `index` are all of its state."""

    def __init__(self, corpus: Corpus, max_tokens: int, seed: int) -> None:
        self._corpus, self._max_tokens, self._seed = corpus, max_tokens, seed
        self.seek(0, 0)

    def seek(self, epoch: int, index: int) -> None:
        self.epoch, self.index = epoch, index
        rng = np.random.default_rng([self._seed, epoch])
        lengths = self._corpus.lengths
        longer = lengths.max(axis=1)
        # Pairs of one shape go together, and chance decides among them.
        order = np.lexsort((rng.random(len(lengths)), lengths[:, 0] - lengths[:, 1], longer))
        batches = pack(order, longer, self._max_tokens)
        self._batches = [batches[i] for i in rng.permutation(len(batches))]

    def __next__(self) -> Batch:
        if self.index == len(self._batches):
            self.seek(self.epoch + 1, 0)
        pairs = self._batches[self.index]
        self.index += 1
        source, target = (torch.from_numpy(self._corpus.padded(pairs, side)) for side in (0, 1))
        return Batch(source, target)
