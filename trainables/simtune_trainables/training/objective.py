"""What the trainer minimises: a network's own losses and the attribution term. KD adds to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.device import seed_torch
from simtune_trainables.losses.attribution import AttributedPass
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.translator import Translator
from simtune_trainables.policies.base import Lesson, Outcome, Term


@dataclass(frozen=True)
class MicroBatch:
    """One batch's place in its update."""

    seed: int
    index: int
    source_pieces: int
    target_pieces: int
    """Both are counted over the whole update, so that accumulating equals one large batch."""
    sentences: int = 0


@dataclass(frozen=True)
class Reading(Term):
    """A mean over one batch. It becomes a curve, and is no part of the loss."""

    weight: float = 0
    pieces: Tensor = field(kw_only=True)
    """The batch's share of its update's target pieces, by which the means are averaged."""

    @staticmethod
    def mean(readings: Sequence["Reading"]) -> float:
        """Of those that are finite: a mean over a selection is NaN where that is empty."""
        values = torch.stack([each.value for each in readings])
        pieces = torch.stack([each.pieces for each in readings]) * values.isfinite()
        return float((values.nan_to_num(0, 0, 0) * pieces).sum() / pieces.sum())


def as_readings(means: Mapping[str, Tensor], batch: Batch, micro: MicroBatch) -> dict[str, Term]:
    part = batch.target_mask.sum() / micro.target_pieces
    return {name: Reading(mean.detach(), pieces=part) for name, mean in means.items()}


class Objective(nn.Module):
    def __init__(self, student: Translator, attribution: AttributionTerm | None = None) -> None:
        super().__init__()
        self.student, self._attribution = student, attribution

    def forward(self, batch: Batch, lesson: Lesson, micro: MicroBatch) -> dict[str, Term]:
        return self._student_terms(batch, lesson, micro)[1]

    def _student_terms(
        self, batch: Batch, lesson: Lesson, micro: MicroBatch
    ) -> tuple[Outcome, dict[str, Term]]:
        seed_torch(micro.seed, "student", lesson.update, micro.index)
        settings, terms = self._attribution, {}
        if settings and settings.is_on(lesson.update / lesson.updates):
            # An attribution is a small sum of large terms, and its sign steers the gradient. So
            # this pass, which also gives the student's other losses, is never made in bf16.
            with torch.autocast("cuda" if batch.source.is_cuda else "cpu", enabled=False):
                kept = AttributedPass.run(self.student, batch, lesson, settings.baseline, True)
                sums = kept.entropy_sums(None if settings.steps == "all" else settings.steps)
            outcome = kept.outcome
            steps = micro.target_pieces - micro.sentences * self.student.network.forced_steps
            terms["attribution"] = Term(sums.sum() / steps, settings.weight)
        else:
            outcome = self.student.train_pass(batch, lesson)
        terms |= {
            name: Term(loss.value / micro.target_pieces, loss.weight)
            for name, loss in outcome.losses.items()
        }
        return outcome, terms | as_readings(outcome.readings, batch, micro)

    def optimised(self) -> list[nn.Parameter]:
        return list(self.student.parameters())

    def finish_gradients(self, clip: float) -> dict[str, Tensor]:
        """Make the gradients ready for the optimiser, and return their norms before clipping."""
        return {"gradient_norm": clip_gradients(self.optimised(), clip)}


def clip_gradients(parameters: list[nn.Parameter], clip: float) -> Tensor:
    norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
    if clip:
        nn.utils.clip_grads_with_norm_(parameters, clip, norm)
    return norm
