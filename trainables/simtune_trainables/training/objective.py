"""What the trainer minimises: here a translator's own losses, which a method may add to."""

from dataclasses import dataclass

from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.models.translator import Translator
from simtune_trainables.policies.base import Lesson, Outcome, Term
from simtune_trainables.training.schedule import seed_torch


@dataclass(frozen=True)
class Share:
    """One batch's place in its update."""

    seed: int
    index: int
    source_pieces: int
    target_pieces: int
    """Both are counted over the whole update, so that accumulating equals one large batch."""


class Objective(nn.Module):
    def __init__(self, student: Translator) -> None:
        super().__init__()
        self.student = student

    def forward(self, batch: Batch, lesson: Lesson, share: Share) -> dict[str, Term]:
        return self._student_terms(batch, lesson, share)[1]

    def _student_terms(
        self, batch: Batch, lesson: Lesson, share: Share
    ) -> tuple[Outcome, dict[str, Term]]:
        seed_torch(share.seed, "student", lesson.update, share.index)
        outcome = self.student.policy.train_pass(self.student.network, batch, lesson)
        terms = {
            name: Term(loss.value / share.target_pieces, loss.weight)
            for name, loss in outcome.losses.items()
        }
        part = batch.target_mask.sum() / share.target_pieces
        # Readings join the curves as terms without weight.
        terms |= {name: Term(mean.detach() * part, 0) for name, mean in outcome.readings.items()}
        return outcome, terms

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
