"""A loss of one's own: pull the student's cross-attention towards the teacher's."""

from torch import Tensor

from simtune_trainables.extend import Batch, Loss, LossSettings, Pass


class AttentionMatchSettings(LossSettings):
    power: float = 2.0


class AttentionMatch(Loss):
    Settings = AttentionMatchSettings

    def forward(self, student: Pass, teacher: Pass, batch: Batch) -> Tensor:
        ours, theirs = (model.cross_attention[-1].mean(dim=1) for model in (student, teacher))
        distance = (ours - theirs).abs().pow(self.settings.power).sum(dim=-1)
        return distance[batch.target_mask].sum()
