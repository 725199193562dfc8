"""What the trainer makes of a user's loss: its readings, and numbers that are not finite."""

import itertools

import pytest
import torch
from pytest import approx

from simtune.recipe import Diverged, InputError
from simtune_trainables.data.batches import Batch
from simtune_trainables.extend import Loss
from simtune_trainables.training.settings import Train
from simtune_trainables.training.trainer import Trainer
from translation import models

PAIRS = models.batch([2, 7, 4, 3], [6, 1, 3, 2])
PARTS = [Batch(PAIRS.source[rows], PAIRS.target[rows]) for rows in (slice(1), slice(1, 4))]


class Given(Loss):
    def forward(self, student, teacher, batch):
        return self.formula(student.decoder_layers[0].square().sum(), batch)


def train(formula, monkeypatch, policy="wait_k", delay=None, **settings):
    monkeypatch.setattr("simtune_trainables.plugins.load_object", lambda name: Given)
    monkeypatch.setattr("simtune_trainables.kd_simt.objective.load_object", lambda name: Given)
    kd = models.KD | {"losses": {"own": {"type": "any:Given"}}, "delay": delay}
    goal = models.objective(models.translator({"type": policy}), kd)
    goal.losses[0].formula = formula
    usual = {"updates": 2, "batch_tokens": 9, "lr": 0.01, "schedule": "linear"}
    trainer = Trainer(goal, itertools.cycle(PARTS), None, Train(**usual | settings), 1)
    return [progress.metrics for progress in trainer.run()], goal.student.state_dict()


@pytest.mark.parametrize("policy", ["wait_k", "hmt"])
def test_readings_are_averaged_by_pieces_and_change_no_weight(monkeypatch, policy):
    def reading(total, batch):
        size = len(batch.source)
        readings = {"size": size, "total": total, "never": torch.tensor([]).mean()}
        readings["undefined_once"] = torch.tensor(5.0 if size == 1 else torch.nan)
        return total, readings | ({"given_once": 8} if size == 3 else {})

    curve, weights = train(reading, monkeypatch, policy, accumulate=2)
    found = {n.removeprefix("train/readings/own/"): v for n, v in curve[0].items() if "/own/" in n}
    # The first batch has one sentence and 7 target pieces, and the second three and 9.
    expected = {"size": (1 * 7 + 3 * 9) / 16, "undefined_once": 5, "given_once": 8}
    assert found.pop("total") > 0 and found == approx(expected)
    plain_curve, plain = train(lambda total, _: total, monkeypatch, policy, accumulate=2)
    assert all(torch.equal(weights[name], plain[name]) for name in plain)
    assert curve[-1]["train/loss"] == plain_curve[-1]["train/loss"]


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        (lambda total, _: total.expand(3), r"one number, but gave the shape \[3\]"),
        (lambda total, _: (total, total), "its readings by name"),
        (lambda total, batch: (total, {"mask": batch.target_mask}), "for the reading mask"),
    ],
)
def test_a_result_of_the_wrong_form_is_refused_with_its_place(monkeypatch, formula, said):
    line = Given.forward.__code__.co_firstlineno
    with pytest.raises(InputError, match=rf"{said}.*\(test_own_terms\.py, line {line}\)"):
        train(formula, monkeypatch)


@pytest.mark.parametrize(
    ("formula", "delay", "said"),
    [
        (lambda total, _: (-total).log(), None, "is not finite from the first update"),
        (lambda total, _: (-total).log(), 0.5, "is not finite from update 3"),
        (lambda total, _: (total * 0).sqrt(), None, "is finite, but the gradient is not"),
    ],
)
def test_a_term_that_is_never_finite_is_named_alone(monkeypatch, formula, delay, said):
    with pytest.raises(Diverged, match=f"^the term losses/own {said}") as caught:
        train(formula, monkeypatch, delay=delay, updates=4)
    assert "train.lr" not in str(caught.value)


def test_a_late_term_is_not_blamed_for_an_earlier_divergence(monkeypatch):
    # The first report is after update 4, and the term begins with update 3.
    with pytest.raises(Diverged, match=r"lower train\.lr"):
        train(lambda total, _: total, monkeypatch, delay=0.0101, updates=200, lr=1e300)
