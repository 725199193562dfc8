"""What the trainer minimises: a network's own losses and the attribution term. KD adds to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.losses.attribution import AttributedPass
from simtune_trainables.models.network import Network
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
    sentences: int = 0


class Objective(nn.Module):
    """`attribution` holds the effective settings of that term, if it is on."""

    def __init__(self, student: Network, attribution: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.student, self._attribution = student, attribution

    def forward(self, batch: Batch, lesson: Lesson, share: Share) -> dict[str, Term]:
        return self._student_terms(batch, lesson, share)[1]

    def _student_terms(
        self, batch: Batch, lesson: Lesson, share: Share
    ) -> tuple[Outcome, dict[str, Term]]:
        seed_torch(share.seed, "student", lesson.update, share.index)
        settings, terms = self._attribution, {}
        if settings and lesson.update / lesson.updates > settings.get("delay", 0):
            attributed = AttributedPass.run(self.student, batch, lesson, settings["baseline"], True)
            outcome = attributed.outcome
            sums = attributed.entropy_sums(
                None if settings["steps"] == "all" else settings["steps"]
            )
            steps = share.target_pieces - share.sentences * self.student.forced_steps
            terms["attribution"] = Term(sums.sum() / steps, settings["weight"])
        else:
            outcome = self.student.train_pass(batch, lesson)
        terms |= {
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
