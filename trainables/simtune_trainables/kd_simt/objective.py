"""KD-SiMT's objective: L = L_TCE + L_SCE + λ1·L_HRD + λ2·L_OPD (Yu et al. 2025, equation 5)."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from simtune._shared import load_object
from simtune.recipe import InputError
from simtune_trainables.data.batches import Batch
from simtune_trainables.device import seed_torch
from simtune_trainables.kd_simt.distillation import Terms, layer_numbers
from simtune_trainables.kd_simt.teacher import FrozenPass, in_own_frame, lined_up, offline_pass
from simtune_trainables.losses.base import call_loss
from simtune_trainables.losses.distillation import hidden_distance, output_divergence
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.settings import Shape
from simtune_trainables.policies.base import Lesson, Pass, Term, sum_in_chunks
from simtune_trainables.training.objective import MicroBatch, Objective, as_readings, clip_gradients


def strength(update: int, updates: int, delay: float, ramp: float) -> float:
    """The share of its λ that each term has at an update, which counts from 1."""
    since = update / updates - delay
    if since <= 0:
        return 0.0
    return min(1.0, since / ramp) if ramp else 1.0


class DistillationObjective(Objective):
    """Both models share a device."""

    def __init__(
        self,
        student: Translator,
        teacher: Translator,
        settings: Terms,
        attribution: AttributionTerm | None = None,
        frozen_pass: FrozenPass = offline_pass,
    ) -> None:
        super().__init__(student, attribution)
        self._frozen_pass = frozen_pass
        self.teacher, self._settings, self._joint = teacher, settings, settings.teacher == "joint"
        self._own = dict(sorted(settings.losses.items()))
        losses = (load_object(own.type)(own, student.network.shape) for own in self._own.values())
        self.losses = nn.ModuleList(losses).to(student.device)
        self._layers = _distilled(settings, student.network.shape)
        widths = student.network.shape.width, teacher.network.shape.width
        named = (f"{side}_{n}" for side, layers in self._layers.items() for n in layers)
        self.projections = nn.ModuleDict(
            {name: nn.Linear(*widths, bias=False) for name in named if len(set(widths)) > 1}
        ).to(student.device)
        """From the student's width to the teacher's, where they differ."""
        if self._joint:
            # One memory behind two leaves keeps each model's gradient apart until it is clipped.
            for ours, theirs in self._embedding_pairs():
                theirs.data = ours.data
        else:
            teacher.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.train(mode and self._joint)
        return self

    def forward(self, batch: Batch, lesson: Lesson, micro: MicroBatch) -> dict[str, Term]:
        settings = self._settings
        factor = strength(lesson.update, lesson.updates, settings.delay or 0, settings.ramp or 0)
        lesson = replace(lesson, attention=bool(self.losses))
        student, terms = self._student_terms(batch, lesson, micro)
        if not (self._joint or factor):
            return terms
        seed_torch(micro.seed, "teacher", lesson.update, micro.index)
        networks = self.student.network, self.teacher.network
        framed = in_own_frame(batch, *networks)
        if self._joint:
            outcome = self.teacher.train_pass(framed, lesson)
            terms["teacher_ce"] = Term(outcome.losses["ce"].value / micro.target_pieces)
            taught = outcome.passes[0]
        else:
            taught = self._frozen_pass(self.teacher, framed, lesson.attention)
        if factor:
            teacher = lined_up(taught, *networks)
            teacher = teacher if settings.teacher_gradient else teacher.detached()
            for name, term in self._distillation(student.passes, teacher, batch, micro).items():
                terms[name] = replace(term, weight=factor * term.weight)
        return terms

    def _distillation(
        self, students: Sequence[Pass], teacher: Pass, batch: Batch, micro: MicroBatch
    ) -> dict[str, Term]:
        def per_piece(sums: Iterable[Tensor]) -> Tensor:
            """A policy's states count alike: weighting them by confidence would reward waiting."""
            return torch.stack(list(sums)).mean() / micro.target_pieces

        terms = {}
        hrd, opd = self._settings.hrd, self._settings.opd
        if hrd and (layers := self._layers["encoder"]):
            states = self._projected(students[0].encoder_layers, "encoder"), teacher.encoder_layers
            # A task prefix or a language tag says nothing of the sentence.
            head = len(self.student.network.tokenizer.frame.source_head)
            real = batch.source_mask.clone()
            real[:, :head] = False
            distance = hidden_distance(*states, layers, real)
            terms["hrd_encoder"] = Term(distance / micro.source_pieces, hrd.weight)
        if hrd and (layers := self._layers["decoder"]):
            taught = teacher.decoder_layers, layers, batch.target_mask
            ours = (self._projected(each.decoder_layers, "decoder") for each in students)
            distances = (hidden_distance(states, *taught) for states in ours)
            terms["hrd_decoder"] = Term(per_piece(distances), hrd.weight)
        if opd:

            def divergence(rows: slice, ours: Tensor, theirs: Tensor) -> Tensor:
                return output_divergence(ours, theirs, opd.temperature)

            divergences = (sum_in_chunks(divergence, student, teacher) for student in students)
            terms["opd"] = Term(per_piece(divergences), opd.weight)
        for name, loss in zip(self._own, self.losses, strict=True):
            calls = [call_loss(name, loss, student, teacher, batch) for student in students]
            terms[f"losses/{name}"] = Term(per_piece(c[0] for c in calls), self._own[name].weight)
            means = {
                f"readings/{name}/{n}": torch.stack([r[n] for _, r in calls if n in r]).nanmean()
                for n in dict.fromkeys(n for _, readings in calls for n in readings)
            }
            terms |= as_readings(means, batch, micro)
        return terms

    def _projected(self, layers: Sequence[Tensor], side: str) -> list[Tensor]:
        named = ((f"{side}_{n}", states) for n, states in enumerate(layers, 1))
        return [self.projections[n](s) if n in self.projections else s for n, s in named]

    def _of_student(self) -> list[nn.Parameter]:
        return [p for m in (self.student, self.losses, self.projections) for p in m.parameters()]

    def optimised(self) -> list[nn.Parameter]:
        shared = {theirs for _, theirs in self._embedding_pairs()}
        teacher = (p for p in self.teacher.parameters() if p.requires_grad and p not in shared)
        return [*self._of_student(), *teacher]

    def finish_gradients(self, clip: float) -> dict[str, Tensor]:
        """Clip each model alone, or the teacher would change the size of the student's steps."""
        of_student, of_teacher = self._clipped
        norms = {"gradient_norm": clip_gradients(of_student, clip)}
        if self._joint:
            norms["teacher_gradient_norm"] = clip_gradients(of_teacher, clip)
            for ours, theirs in self._embedding_pairs():
                assert ours.grad is not None and theirs.grad is not None
                ours.grad += theirs.grad
        return norms

    @functools.cached_property
    def _clipped(self) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        return self._of_student(), list(self.teacher.parameters())

    def _embedding_pairs(self) -> list[tuple[nn.Parameter, nn.Parameter]]:
        models = self.student, self.teacher
        ours, theirs = (model.network.embedding_tables() for model in models)
        pairs = zip(ours, theirs, strict=True) if self._joint else ()
        return [pair for pair in pairs if pair[0].requires_grad]


def _distilled(settings: Terms, shape: Shape) -> dict[str, list[int]]:
    """The numbers of the student's layers that HRD is on, by side."""
    found = {}
    for side, depth in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        found[side] = layer_numbers(getattr(settings.hrd, side, ()), depth)
        if max(found[side], default=0) > depth:
            raise InputError(
                f"kd.layers: the model's {side} has no layer {found[side][-1]}; use 1 to {depth}, "
                "or lower, middle and top"
            )
    return found
