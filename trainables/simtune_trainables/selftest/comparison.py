"""One update and a few translations on a device, against the CPU in float32.

The CPU trains each case, and writes a checkpoint before its last update. The device resumes from
there, so that both make the same update from the same weights.
"""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace

import torch
from torch import Tensor

from simtune.recipe import Progress
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.models.model import Model
from simtune_trainables.selftest.bench import Bench
from simtune_trainables.selftest.cases import CASES
from simtune_trainables.training.trainer import Trainer

SENTENCES = 8
_SMALL_LOSS, _LOG_PROB_TOLERANCE = 0.1, 1e-4


@dataclass(frozen=True)
class Errors:
    loss: float
    """The largest relative error of any term. One below `_SMALL_LOSS` is measured against that."""
    gradient: float
    """The norm of the difference over all weights, relative to that of the CPU's gradient."""
    sentences: int
    """Of `SENTENCES`, those whose words, delays or reference's log-probability differ."""


# Two pieces can be so nearly tied that rounding decides, so one sentence may differ.
TOLERANCES = {"float32": Errors(1e-4, 5e-3, 1), "bf16": Errors(2e-2, 0.1, 1)}


@dataclass(frozen=True)
class Check:
    name: str
    precision: str
    tolerance: Errors
    errors: Errors | None = None
    failure: str | None = None
    """What was raised, if there are no `errors` to give."""

    @property
    def passed(self) -> bool:
        if self.errors is None:
            return False
        pairs = zip(astuple(self.errors), astuple(self.tolerance), strict=True)
        return all(error <= most for error, most in pairs)


def compare(bench: Bench, name: str, gpu: bool) -> Iterator[Check]:
    """A check for each precision."""
    settings, checkpoint = bench.settings(CASES[name]), bench.folder()
    reference = bench.trainer(settings, "float32", gpu=False)
    updates = reference.run()
    next(point.checkpoint for point in updates if point.checkpoint)(checkpoint)
    [expected] = updates
    for precision in TOLERANCES:
        # With the attribution loss, a student computes in float32 whatever the precision.
        check = Check(
            name, precision, TOLERANCES["float32" if settings.attribution.weight else precision]
        )
        try:
            trainer = bench.trainer(settings, precision, gpu)
            [found] = trainer.run(checkpoint)
            wanted = _gradient(reference)
            gradient = float((_gradient(trainer) - wanted).norm() / wanted.norm())
            model = Model.of(trainer.objective.student.eval()).driven_by(settings.test_policy)
            errors = Errors(_loss_error(found, expected), gradient, _differing_sentences(model))
        except Exception as error:
            yield replace(check, failure=f"{type(error).__name__}: {error}")
        else:
            yield replace(check, errors=errors)


def _loss_error(found: Progress, expected: Progress) -> float:
    return max(
        abs(found.metrics[name] - value) / max(abs(value), _SMALL_LOSS)
        for name, value in expected.metrics.items()
        if name.startswith("train/") and not name.endswith("gradient_norm")
    )


def _gradient(trainer: Trainer) -> Tensor:
    gradients = (weights.grad for weights in trainer.objective.optimised())
    return torch.cat([each.flatten().cpu() for each in gradients if each is not None])


def _differing_sentences(model: Model) -> int:
    """The same weights decode where they were trained, and then on the CPU."""
    sources, references = zip(*toy_pairs("test")[:SENTENCES], strict=True)
    offline = model.translator.policy.settings.type == "offline" and not model.usage.rule
    arguments = model, sources, model.latency(None), references, 2 if offline else 1
    found = translate(*arguments)
    model.translator.cpu()
    return SENTENCES - sum(map(_agree, found, translate(*arguments)))


def _agree(found: Translation, expected: Translation) -> bool:
    scores = (each.reference_log_prob or 0 for each in (found, expected))
    same = (found.text, found.piece_delays) == (expected.text, expected.piece_delays)
    return same and math.isclose(*scores, rel_tol=_LOG_PROB_TOLERANCE)
