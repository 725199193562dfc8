"""What the trainer and the attribution methods need of a network, ours or a downloaded one."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.settings import Baseline
from simtune_trainables.policies.base import Lesson, Outcome

Edit = Callable[[int, Tensor], Tensor]
"""From a side (0 is the source) and its word vectors [batch, length, width], to those to use."""


class Network(nn.Module, ABC):
    forced_steps: int = 0
    """How many target pieces, such as a language token, are given rather than predicted."""
    usual_baseline: Baseline = "padding"

    @abstractmethod
    def train_pass(self, batch: Batch, lesson: Lesson) -> Outcome: ...

    @abstractmethod
    def encoder_states(self, source: Tensor) -> Tensor:
        """What the decoder attends to, [batch, source, width]."""

    @abstractmethod
    def editing(self, edit: Edit) -> contextlib.AbstractContextManager[None]:
        """Pass the word vectors through `edit`, before positions are added to them."""

    @abstractmethod
    def padding_vector(self, side: int) -> Tensor:
        """On the scale that `edit` sees."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def baseline(self, side: int, kind: Baseline) -> Tensor:
        """x′: the word vector that stands for no information."""
        vector = self.padding_vector(side).detach().clone()
        kind = self.usual_baseline if kind == "auto" else kind
        return vector if kind == "padding" else vector.zero_()

    def counted_source(self, batch: Batch) -> Tensor:
        """[batch, source]: True where a piece belongs to the sentence, or is its end mark."""
        return batch.source_mask

    def counted_steps(self, batch: Batch) -> Tensor:
        """[batch, target]: True where the network chooses the piece."""
        return batch.target_mask & (batch.positions > self.forced_steps)

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Without dropout or a policy's noise, and with no gradients for the weights."""
        training, trained = self.training, [p for p in self.parameters() if p.requires_grad]
        self.eval().requires_grad_(False)
        try:
            with torch.enable_grad():
                yield
        finally:
            self.train(training)
            for parameter in trained:
                parameter.requires_grad_(True)
