"""A test-time rule of one's own: write while the best piece is well ahead of the second."""

from torch import Tensor

from simtune_trainables.extend import Rule, Step


class Margin(Rule):
    latency: float = 0.3

    def writes(self, step: Step) -> Tensor:
        best, second = step.log_probs.topk(2).values.exp().unbind(dim=1)
        return best - second > self.latency
