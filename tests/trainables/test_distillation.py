import math

import pytest
import torch
from pytest import approx

from simtune import InputError
from simtune_trainables.extend import Loss
from simtune_trainables.kd_simt.distillation import Terms
from simtune_trainables.kd_simt.objective import DistillationObjective, strength
from simtune_trainables.losses.distillation import hidden_distance, output_divergence
from simtune_trainables.policies import base
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.cross_entropy import cross_entropy
from translation import models

PAIRS = models.batch([2, 6, 4], [3, 5, 1])
WAIT = {"type": "wait_k", "k": 2}


def test_hrd_by_hand():
    student = [
        torch.tensor([[[1.0, 0], [3, 4], [9, 9]]]),
        torch.tensor([[[1.0, 1], [1, 0], [5, 1]]]),
    ]
    teacher = [
        torch.tensor([[[0.0, 2], [4, 3], [1, 0]]]),
        torch.tensor([[[2.0, 2], [-1, 0], [0, 1]]]),
    ]
    real = torch.tensor([[True, True, False]])
    assert float(hidden_distance(student, teacher, [1], real)) == approx(1 + (1 - 24 / 25))
    assert float(hidden_distance(student, teacher, [2], real)) == approx(0 + 2)
    assert float(hidden_distance(student, teacher, [1, 2], real)) == approx(3.04)


def test_opd_by_hand():
    student = torch.tensor([[0.5, 0.5], [0.2, 0.8]]).log()
    teacher = torch.tensor([[0.9, 0.1], [0.2, 0.8]]).log()
    forward = 0.9 * math.log(0.9 / 0.5) + 0.1 * math.log(0.1 / 0.5)
    assert float(output_divergence(student, teacher, 1)) == approx(forward)
    # At T = 2 the teacher's (0.9, 0.1) becomes (0.75, 0.25).
    softened = 0.75 * math.log(0.75 / 0.5) + 0.25 * math.log(0.25 / 0.5)
    assert float(output_divergence(student, teacher, 2)) == approx(4 * softened, rel=1e-5)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropys_two_derivatives_match_finite_differences(smoothing):
    torch.manual_seed(0)
    logits = torch.randn(4, 5, dtype=torch.float64, requires_grad=True)

    def squared(x):
        return cross_entropy(x.log_softmax(dim=1), torch.tensor([0, 4, 4, 2]), smoothing) ** 2

    assert torch.autograd.gradcheck(squared, logits)
    assert torch.autograd.gradgradcheck(squared, logits)


def test_cross_entropy_by_hand_and_against_torch():
    log_probs, pieces = torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([0])
    expected = 0.9 * math.log(2) + 0.1 / 3 * (math.log(2) + 2 * math.log(4))
    assert float(cross_entropy(log_probs, pieces, 0.1)) == approx(expected)
    peer = torch.nn.functional.cross_entropy(log_probs, pieces, label_smoothing=0.1)
    assert float(peer) == approx(expected)


@pytest.mark.parametrize("policy", [WAIT, {"type": "hmt", "states": 3}], ids=["wait_k", "hmt"])
def test_each_term_of_the_objective_position_by_position(policy):
    hrd = {"weight": 0.3, "encoder": [2], "decoder": [1, 2]}
    kd = {"teacher": "joint", "hrd": hrd, "opd": {"weight": 0.7, "temperature": 1}}
    goal = models.objective(models.translator(policy), kd).eval()
    got = models.terms(goal, PAIRS, Lesson())
    students, [teacher] = (
        m.policy.train_pass(m.network, PAIRS, Lesson()).passes for m in (goal.student, goal.teacher)
    )

    def distance(ours, theirs, real):
        pairs = zip(ours[real], theirs[real], strict=True)
        return sum(1 - a @ b / a.norm() / b.norm() for a, b in pairs).item() / int(real.sum())

    def mean(values):
        return sum(values) / len(students)

    source, target = PAIRS.source_mask, PAIRS.target_mask
    rows = teacher.log_probs
    expected = {
        "hrd_encoder": distance(students[0].encoder_layers[1], teacher.encoder_layers[1], source),
        "hrd_decoder": mean(
            distance(s.decoder_layers[n], teacher.decoder_layers[n], target)
            for s in students
            for n in (0, 1)
        ),
        "opd": mean((rows.exp() * (rows - s.log_probs)).sum(1).mean().item() for s in students),
        "teacher_ce": -rows[range(len(rows)), PAIRS.target[target]].mean().item(),
    }
    assert {name: got[name].value.item() for name in expected} == approx(expected)
    assert [got[name].weight for name in expected] == [0.3, 0.3, 0.7, 1]


def test_delay_and_ramp():
    assert [strength(u, 10, 0.2, 0.4) for u in range(1, 9)] == approx(
        [0, 0, 0.25, 0.5, 0.75, 1, 1, 1]
    )
    assert [strength(u, 4, 0.5, 0) for u in range(1, 5)] == [0, 0, 1, 1]
    assert strength(1, 1000, 0, 0) == 1
    goal = models.objective(models.translator(WAIT), models.KD | {"delay": 0.2, "ramp": 0.4})
    assert models.terms(goal, PAIRS, Lesson(2, 10)).keys() == {"ce", "teacher_ce"}
    terms = models.terms(goal, PAIRS, Lesson(4, 10))
    assert (terms["hrd_encoder"].weight, terms["opd"].weight) == approx((0.05, 0.5))


@pytest.mark.parametrize("allowed", [False, True])
def test_distillation_reaches_the_teacher_only_if_allowed(allowed):
    goal = models.objective(models.translator(WAIT), models.KD | {"teacher_gradient": allowed})
    terms = models.terms(goal, PAIRS)
    sum(terms[name].value for name in ("hrd_encoder", "hrd_decoder", "opd")).backward()
    assert {p.grad is not None for p in goal.teacher.parameters()} == {allowed}
    assert all(p.grad is not None for p in goal.student.parameters())


def test_a_joint_teacher_shares_embeddings_but_not_the_clip():
    def gradients(goal):
        sum(t.weight * t.value for t in models.terms(goal.train(), PAIRS).values()).backward()
        norms = goal.finish_gradients(0.01)
        assert min(norms.values()) > 0.01
        return {name: p.grad for name, p in goal.student.named_parameters()}

    alone = gradients(models.objective(models.translator(WAIT, dropout=0.3)))
    goal = models.objective(models.translator(WAIT, dropout=0.3), {"teacher": "joint"})
    together = gradients(goal)
    teacher = dict(goal.teacher.named_parameters())
    assert float(torch.cat([p.grad.flatten() for p in teacher.values()]).norm()) == approx(0.01)
    for name, gradient in together.items():
        shared = teacher[name].grad if "embeddings" in name else 0
        torch.testing.assert_close(gradient, alone[name] + shared)

    torch.optim.SGD(goal.optimised(), lr=1).step()
    for name, weights in goal.student.named_parameters():
        assert torch.equal(weights, teacher[name]) == ("embeddings" in name) or "key.bias" in name


def test_a_frozen_teacher_neither_trains_nor_drops_out():
    student = models.translator(WAIT, dropout=0.3)
    teacher = models.translator({"type": "offline"}, seed=1, dropout=0.3)
    goal = DistillationObjective(
        student, teacher, Terms(**models.KD | {"teacher": "frozen"})
    ).train()
    assert student.training and not teacher.training
    assert set(goal.optimised()) == set(student.parameters())
    assert "teacher_ce" not in models.terms(goal, PAIRS)
    assert not torch.equal(*(m.network.embeddings.table("target") for m in (student, teacher)))


class Learned(Loss):
    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.scale = torch.nn.Parameter(torch.ones(shape.width))

    def forward(self, student, teacher, batch):
        assert student.cross_attention[0].shape == teacher.cross_attention[0].shape == (3, 2, 6, 7)
        return self.scale.sum() * batch.target_mask.sum()


class NotSummed(Loss):
    def forward(self, student, teacher, batch):
        return student.log_probs.sum(dim=1)


@pytest.mark.parametrize("policy", ["multipath", "mma", "itst", "hmt"])
def test_a_users_term_is_per_piece_trains_its_own_weights_and_must_be_a_sum(policy):
    def goal(name):
        losses = {"mine": {"type": f"{__name__}:{name}", "weight": 0.5}}
        return models.objective(models.translator({"type": policy}), models.KD | {"losses": losses})

    learned = goal("Learned")
    term = models.terms(learned, PAIRS)["losses/mine"]
    assert (term.value.item(), term.weight) == (16, 0.5)
    assert learned.losses[0].scale in set(learned.optimised())
    with pytest.raises(InputError, match="one number"):
        models.terms(goal("NotSummed"), PAIRS)


@pytest.mark.parametrize("policy", ["multipath", "mma", "itst"])
@pytest.mark.parametrize("teacher_gradient", [False, True])
def test_chunks_give_the_whole_losses_and_gradients_and_keep_no_log_probs(
    monkeypatch, policy, teacher_gradient
):
    found, kept = [], []

    def note(saved):
        kept.append(saved.shape[-1:] == (models.PIECES,) and len(saved) > 1)
        return saved

    for most in (base.WHOLE_LOG_PROBS, 3 * 8 * models.PIECES):
        monkeypatch.setattr(base, "WHOLE_LOG_PROBS", most)
        kd = models.KD | {"teacher_gradient": teacher_gradient}
        goal, pairs = (
            models.objective(models.translator({"type": policy}), kd),
            models.batch([4] * 3, [9] * 3),
        )
        kept.clear()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
            terms = models.terms(goal, pairs)
        assert any(kept) == (not found)
        sum(term.weight * term.value for term in terms.values()).backward()
        found.append([*(t.value for t in terms.values()), *(p.grad for p in goal.optimised())])
    torch.testing.assert_close(*found)
