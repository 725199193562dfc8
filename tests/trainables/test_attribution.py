"""The attribution loss and Integrated Gradients, against finite differences and Captum."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
from captum.attr import IntegratedGradients
from pytest import approx

from simtune_trainables.analysis.integrated import Explanation, integrated_gradients
from simtune_trainables.data.batches import Batch
from simtune_trainables.data.tokenizer import BOS, PAD
from simtune_trainables.losses.attribution import AttributedPass, entropy
from simtune_trainables.losses.settings import AttributionTerm
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.mma import _running_total
from simtune_trainables.training.objective import Objective
from translation import models

POLICIES = {
    "offline": {"type": "offline"},
    "wait_k": {"type": "wait_k", "k": 2},
    "multipath": {"type": "multipath"},
    "mma": {"type": "mma"},
    "mma-hard": {"type": "mma", "variant": "hard"},
    "itst": {"type": "itst", "offset": -1.0},
    "hmt": {"type": "hmt", "first_wait": 1, "states": 3},
}
PAIRS = models.batch([6, 3, 8], [4, 5, 2])
TERM = AttributionTerm(weight=0.3, steps=1)
LESSON = Lesson(50, 100, 10, 0.1)
every_policy = pytest.mark.parametrize("policy", POLICIES)


def measured(student, batch=PAIRS, lesson=LESSON):
    lesson = replace(lesson, latency=student.policy.settings.default_latency())
    return AttributedPass.run(student, batch, lesson, "padding", trains=False)


def test_entropy_by_hand():
    rows = torch.tensor([[1.0, -1, 2, 0], [0, 5, 0, 0], [0, 0, 0, 0]], requires_grad=True)
    values = entropy(rows)
    assert values.tolist() == approx([1.5 * math.log(2), 0, 0])
    assert torch.autograd.grad(values.sum(), rows)[0].isfinite().all()


@every_policy
@pytest.mark.parametrize("dropout", [0, 0.2])
def test_parameter_gradients_match_finite_differences(policy, dropout):
    student = models.translator(POLICIES[policy], dropout=dropout).train()
    # The objective reseeds each pass, and the decisions hold what is detached.
    goal, lesson = Objective(student, AttributionTerm(steps=2)), replace(LESSON, decisions={})

    def loss():
        return models.terms(goal, PAIRS, lesson)["attribution"].value

    parameters = list(student.parameters())
    gradients = torch.autograd.grad(loss(), parameters, materialize_grads=True)
    for seed in range(3):
        torch.manual_seed(seed)
        direction, ends = [torch.randn_like(p) for p in parameters], []
        for step in (1e-8, -2e-8, 1e-8):
            for parameter, change in zip(parameters, direction, strict=True):
                parameter.data += step * change
            ends.append(loss().item())
        slope = sum((g * d).sum() for g, d in zip(gradients, direction, strict=True)).item()
        assert abs(slope) > 0.01
        assert slope == approx((ends[0] - ends[1]) / 2e-8, rel=1e-4)


def test_one_step_attributions_equal_a_finite_difference_towards_the_baseline():
    student, pair = models.translator(POLICIES["offline"]), models.batch([4], [3])
    padding = student.network.embeddings.table("source")[PAD].detach()

    def log_prob(piece, step):
        def nudge(side, vectors):
            moved = torch.arange(vectors.shape[1])[:, None] == piece
            return vectors if side else vectors + step * moved * (vectors - padding)

        with student.network.editing(nudge):
            return student.train_pass(pair, LESSON).passes[0].log_probs[2, pair.target[0, 2]].item()

    expected = [(log_prob(m, 1e-6) - log_prob(m, -1e-6)) / 2e-6 for m in range(5)]
    assert measured(student, pair).attributions(torch.tensor([2]))[0].tolist() == approx(
        expected, abs=1e-7
    )


@every_policy
def test_sampled_steps_average_to_the_exact_loss(policy, monkeypatch):
    pairs = models.batch([5, 3], [2, 1])
    found = measured(models.translator(POLICIES[policy]), pairs)
    by_step = [entropy(found.attributions(torch.tensor([n, min(n, 1)]))) for n in range(3)]
    exact = [sum(h[0] for h in by_step).item(), sum(h[1] for h in by_step[:2]).item()]
    assert found.entropy_sums(None).tolist() == approx(exact)
    for samples in (1, 2, 5):
        estimates = []
        for draws in itertools.permutations([0.1, 0.5, 0.9]):
            monkeypatch.setattr(torch, "rand", lambda shape, d=draws: torch.tensor(d).expand(shape))
            estimates.append(found.entropy_sums(samples))
        assert torch.stack(estimates).mean(dim=0).tolist() == approx(exact)


def test_the_term_is_the_mean_over_all_of_the_batchs_steps():
    student = models.translator(POLICIES["offline"])
    term = models.terms(Objective(student, AttributionTerm(steps="all")), PAIRS)["attribution"]
    assert term.weight == 0.3
    assert term.value.item() == approx(measured(student).entropy_sums(None).sum().item() / 14)


@every_policy
def test_attributions_do_not_depend_on_the_batch_and_are_zero_at_padding(policy):
    student, steps = models.translator(POLICIES[policy]), torch.tensor([3, 5, 1])
    together = measured(student).attributions(steps)
    for row, (source, target) in enumerate(zip(PAIRS.source, PAIRS.target, strict=True)):
        pair = Batch(source[source != PAD][None], target[target != PAD][None])
        [alone] = measured(student, pair).attributions(steps[row : row + 1])
        assert together[row, : len(alone)].tolist() == approx(alone.tolist(), abs=1e-10)
        assert not together[row, len(alone) :].any()


@pytest.mark.parametrize(
    ("policy", "read"), [("wait_k", 3), ("multipath", 4), ("hmt", 4), ("itst", None)]
)
@pytest.mark.parametrize("trains", [False, True])
def test_unread_source_gets_exactly_zero(policy, read, trains):
    student, pair = models.translator(POLICIES[policy]), models.batch([14], [4])
    lesson = Lesson(latency=student.policy.settings.default_latency(), decisions={})
    [found] = AttributedPass.run(student, pair, lesson, "padding", trains).attributions(
        torch.tensor([1])
    )
    read = read or max(int(lesson.decisions[f"delays {layer}"][0, 1]) for layer in (0, 1))
    assert (found != 0).tolist() == [True] * read + [False] * (15 - read) and read < 15


def test_hmt_mixes_its_states_by_their_priors():
    student, pair = models.translator(POLICIES["hmt"]), models.batch([6], [3])
    found = integrated_gradients(
        student, *pair.source.tolist(), *pair.target.tolist(), None, "zero", 1
    )
    outcome = student.train_pass(pair, Lesson())
    each = torch.cat([p.log_probs.gather(1, pair.target.T).exp() for p in outcome.passes], dim=1)
    assert outcome.mixture.sum(dim=1).tolist() == approx([1] * 4)
    assert found.log_probs.exp().tolist() == approx((each * outcome.mixture).sum(dim=1).tolist())


def test_the_twice_differentiable_running_total_equals_torchs():
    torch.manual_seed(0)
    for length in (1, 2, 7, 16, 33):
        logs = 300 * torch.randn(4, length)
        logs[0], logs[1, : length // 2] = 0, -1e4
        assert torch.allclose(
            _running_total(logs, True), logs.logcumsumexp(-1), rtol=1e-6, atol=1e-6
        )
    ties = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda logs: _running_total(logs, True), ties)


@pytest.mark.parametrize("policy", ["offline", "wait_k", "mma"])
@pytest.mark.parametrize("baseline", ["padding", "zero"])
def test_integrated_gradients_agree_with_captum(policy, baseline):
    student, pair = models.translator(POLICIES[policy]), models.batch([5], [3])
    found = integrated_gradients(
        student, *pair.source.tolist(), *pair.target.tolist(), None, baseline, 8, rounds=0
    )
    tables = [student.network.embeddings.table(side).detach() for side in ("source", "target")]
    inputs = tables[0][pair.source], tables[1][pair.previous]
    origins = [
        (t[PAD] * (baseline == "padding")).expand_as(x).clone()
        for t, x in zip(tables, inputs, strict=True)
    ]
    origins[1][:, 0] = tables[1][BOS]

    def forward(*vectors):
        batch = Batch(*(side.expand(len(vectors[0]), -1) for side in (pair.source, pair.target)))
        with student.network.editing(lambda side, _: vectors[side]):
            [result] = student.train_pass(batch, Lesson()).passes
        return result.log_probs.gather(1, batch.target_pieces[:, None]).view(batch.target.shape)

    for step in range(4):
        peer = IntegratedGradients(forward).attribute(
            inputs, tuple(origins), target=step, n_steps=8, method="riemann_middle"
        )
        assert found.source[step].tolist() == approx(peer[0].sum(-1)[0].tolist(), abs=1e-6)
        assert found.prefix[step].tolist() == approx(peer[1].sum(-1)[0, 1:].tolist(), abs=1e-6)


@every_policy
def test_integrated_gradients_add_up_to_the_change_in_log_probability(policy):
    student, pair = models.translator(POLICIES[policy]), models.batch([7], [3])
    latency = student.policy.settings.default_latency()
    found = integrated_gradients(
        student, *pair.source.tolist(), *pair.target.tolist(), latency, "auto", 600
    )
    assert found.gaps.max() < 0.02 < found.differences.abs().mean() / 10
    assert not found.prefix.triu().any()


def test_steps_that_are_too_coarse_are_cut_finer_until_the_sum_is_right():
    student, pair = models.translator(POLICIES["offline"]), models.batch([7], [3])
    arguments = student, *pair.source.tolist(), *pair.target.tolist(), None, "auto"
    coarse, exact = (integrated_gradients(*arguments, steps, rounds=0) for steps in (1, 600))
    refined = integrated_gradients(*arguments, 1)
    assert refined.converged and not coarse.converged
    errors = [(each.source - exact.source).abs().sum() for each in (refined, coarse)]
    assert errors[0] < errors[1] / 3


def test_features_by_hand():
    source = torch.tensor([[2.0, -2], [0, 3], [1, 3], [1, 1]])
    prefix = torch.tensor([[0.0, 0, 0], [5, 0, 0], [1, -3, 0], [1, 2, 1]])
    quarter = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    found = Explanation([], [], source, prefix, source[:, 0], source[:, 0]).features
    assert found.T.tolist() == [
        approx([math.log(2), 0, quarter, math.log(2)]),
        approx([0, 0, quarter, 1.5 * math.log(2)]),
        approx([0, 1, 0.5, 0]),
        approx([0, 0, 0.5, 0.5]),
    ]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@every_policy
def test_cuda_gives_the_cpus_loss_gradients_and_explanations(policy):
    found = []
    for device in map(torch.device, ("cpu", "cuda")):
        student = models.translator(POLICIES[policy]).to(device)
        term = models.terms(Objective(student, TERM), PAIRS.to(device))["attribution"].value
        [gradient] = torch.autograd.grad(term, student.network.embeddings.table("source"))
        pair = PAIRS.source[2].tolist(), PAIRS.target[1].tolist()
        explained = integrated_gradients(
            student, *pair, student.policy.settings.default_latency(), "auto", 4
        )
        found.append([term.detach().cpu(), gradient.cpu(), explained.source])
    assert all(torch.allclose(*each, atol=1e-8) for each in zip(*found, strict=True))
