"""Each policy's own mathematics, against brute force and values worked out by hand."""

import itertools
import math

import pytest
import torch
from pytest import approx

from simtune_trainables.data.batches import pad
from simtune_trainables.decoding.greedy import forced, greedy
from simtune_trainables.decoding.health import degenerate
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.metrics import latency
from simtune_trainables.models.caps import Caps
from simtune_trainables.policies import hmt, itst, mma
from simtune_trainables.policies.base import Lesson
from translation import models


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def training_log_probs(student, pairs):
    [result] = student.policy.train_pass(student.network, pairs, Lesson()).passes
    return result.log_probs.gather(1, pairs.target_pieces[:, None])[:, 0].tolist()


def forced_delays(student, source_pieces, steps, setting=None):
    encoded = student.network.encode(pad(models.sentences([source_pieces - 1])))
    stream = student.policy.stream(student.network, encoded, setting)
    return [int(stream.step(torch.tensor([4])).delays) for _ in range(steps)]


PAIRS = models.batch([1, 7, 4], [3, 5, 8])


@pytest.mark.parametrize("k", [1, 3])
def test_wait_k_streams_as_it_trains(k):
    student = models.translator({"type": "wait_k", "k": k})
    streamed = [p for h in greedy(student, PAIRS.source, k, PAIRS.target) for p in h.log_probs]
    assert streamed == approx(training_log_probs(student, PAIRS))
    assert streamed == approx(forced(student, PAIRS, k)[PAIRS.target_mask].tolist())
    assert forced_delays(student, 5, 6, k) == {1: [1, 2, 3, 4, 5, 5], 3: [3, 4, 5, 5, 5, 5]}[k]


def test_a_large_k_is_unmasked_attention():
    offline = models.translator({"type": "offline"})
    offline.network.causal_encoder = True
    waiting = models.translator({"type": "wait_k", "k": 8})
    assert training_log_probs(waiting, PAIRS) == approx(training_log_probs(offline, PAIRS))


@pytest.mark.parametrize(("max_k", "largest"), [(None, 8), (3, 3), (50, 8)])
def test_multipath_draws_every_k_up_to_the_longest_source(max_k, largest):
    policy = models.translator({"type": "multipath", "max_k": max_k}).policy
    assert {policy.training_latency(PAIRS) for _ in range(300)} == set(range(1, largest + 1))


def test_a_model_that_never_ends_is_cut_off():
    student = models.translator({"type": "wait_k"})
    student.network.decoder_norm.weight.data.zero_()
    student.network.decoder_norm.bias.data.fill_(1)
    student.network.embeddings.table("output").data[5] = 9
    short, long = greedy(student, pad(models.sentences([2, 150])), 3)
    assert short.pieces == [5] * (2 * 3 + 10) + [3]
    assert long.pieces == [5] * 200 + [3]
    assert short.capped and long.capped
    short, long = greedy(student, pad(models.sentences([2, 150])), 3, caps=Caps(7, 230))
    assert [len(short.pieces), len(long.pieces)] == [7 * 3 + 10 + 1, 230 + 1]


def mma_by_enumeration(energies, scores):
    steps, length = energies.shape
    p = energies.sigmoid()
    p[:, -1] = 1
    alpha, beta = torch.zeros_like(p), torch.zeros_like(p)
    for path in itertools.combinations_with_replacement(range(length), steps):
        moves = enumerate(itertools.pairwise([0, *path]))
        chance = math.prod(p[i, j] * (1 - p[i, m:j]).prod() for i, (m, j) in moves)
        for i, j in enumerate(path):
            alpha[i, j] += chance
            beta[i, : j + 1] += chance * scores[i, : j + 1].softmax(0)
    return alpha, beta


def mma_expectations(energies, scores, length):
    log_alpha = mma.log_expected_alignment(energies[None, None], torch.tensor([length]))
    return log_alpha.exp()[0, 0], mma.expected_lookback(log_alpha, scores[None, None])[0, 0]


@pytest.mark.parametrize(("length", "steps"), [(1, 1), (1, 3), (2, 4), (5, 1), (5, 4)])
def test_mma_expectations_equal_a_sum_over_paths(length, steps):
    torch.manual_seed(length + steps)
    energies, scores = 2 * torch.randn(2, steps, length + 2, dtype=torch.float64)
    expected = mma_by_enumeration(energies[:, :length], scores[:, :length])
    for got, wanted in zip(mma_expectations(energies, scores, length), expected, strict=True):
        torch.testing.assert_close(got[:, :length], wanted, atol=1e-13, rtol=0)
        assert not got[:, length:].any()


def test_mma_by_hand():
    alpha, beta = mma_expectations(tensor([[0] * 3] * 2), tensor([[0] * 3] * 2), 3)
    assert alpha.flatten().tolist() == approx([1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 2])
    assert beta[0].tolist() == approx([17 / 24, 5 / 24, 2 / 24])


def test_mma_loses_no_probability_on_long_sentences():
    # With p = 3/4 each step moves on by a geometric number of pieces whose mean is 1/3.
    energies = torch.full((60, 120), math.log(3))
    alpha, beta = mma_expectations(energies, torch.zeros_like(energies), 120)
    assert alpha.sum(1).tolist() == approx([1] * 60, abs=1e-4)
    assert beta.sum(1).tolist() == approx([1] * 60, abs=1e-4)
    assert float(alpha[-1] @ torch.arange(1.0, 121)) == approx(1 + 60 / 3, abs=1e-2)


def test_mma_latency_losses_by_hand():
    delays = tensor([[[1, 2, 4], [3, 2, 4]]])  # two heads; the last position is padding
    pairs = models.batch([3, 3], [1, 2])
    lagging, variance = mma.latency_losses(delays.expand(2, -1, -1), pairs)
    first = (1 * math.e + 3 * math.e**3) / (math.e + math.e**3)
    assert float(lagging[0]) == approx(latency.differentiable_lagging([first, 2], 4)) == first
    assert float(variance[0]) == approx((2 + 0) / 2)
    assert mma.latency_losses(delays[:, :1].expand(2, -1, -1), pairs)[1].tolist() == [0, 0]


@pytest.mark.parametrize("variant", ["hard", "infinite_lookback"])
def test_saturated_mma_trains_as_it_decodes(variant):
    student = models.translator({"type": "mma", "variant": variant, "bias": None})
    for heads in student.policy.layers:
        heads.register_forward_hook(lambda module, inputs, energies: 60 * energies.sign())
    expected = forced(student, PAIRS, None)[PAIRS.target_mask].tolist()
    assert training_log_probs(student, PAIRS) == approx(expected)


def test_mma_latency_loss_pushes_the_bias_up_and_is_ramped():
    student = models.translator({"type": "mma", "latency_weight": 0.4})

    def term(update):
        outcome = student.policy.train_pass(student.network, PAIRS, Lesson(update, 100))
        return outcome.losses["latency"]

    term(1).value.backward()
    assert all(heads.bias.grad < 0 for heads in student.policy.layers)
    assert [term(update).weight for update in (10, 50, 90)] == approx([0.08, 0.4, 0.4])


def test_hard_mma_has_its_own_weights():
    settings = models.translator({"type": "mma", "variant": "hard"}).policy.settings
    assert (settings.latency_weight, settings.variance_weight) == (0, 0.1)


def test_itst_curriculum_by_hand():
    transport = torch.full((1, 5, 6), 0.25)
    assert itst.curriculum_delays(transport, torch.tensor([6]), 0.6).tolist() == [[4, 4, 4, 5, 6]]
    assert itst.curriculum_delays(transport, torch.tensor([6]), math.inf).tolist() == [[6] * 5]
    policy = models.translator({"type": "itst"}).policy
    assert policy.training_threshold(Lesson(30, 900, warmup=30)) == math.inf
    assert policy.training_threshold(Lesson(300, 900, warmup=30)) == approx(0.5 + 0.5 / math.e)
    assert policy.training_threshold(Lesson(10**5, 10**6)) == approx(0.5 + 0.5 / math.e)


@pytest.mark.parametrize(
    ("delta", "floor", "expected"),
    [
        (0.6, True, [4, 4, 4, 5, 6]),
        (0.6, False, [4] * 5),
        (0.0, True, [2, 3, 4, 5, 6]),
        (0.0, False, [2] * 5),
        (99.0, True, [6] * 5),
    ],
)
def test_itst_decisions_by_hand(delta, floor, expected):
    student = models.translator({"type": "itst", "floor": floor})
    for layer in student.policy.layers:
        layer.register_forward_hook(lambda module, inputs, t: torch.full_like(t, 0.25))
    assert forced_delays(student, 6, 5, delta) == expected


def test_itst_rows_start_near_1():
    student = models.translator({"type": "itst"}, width=128, heads=4)
    outcome = student.policy.train_pass(student.network, models.batch([15], [15]), Lesson())
    assert float(outcome.readings["row_sum"]) == approx(1, abs=0.15)


def test_itst_losses_by_hand():
    pairs = models.batch([3], [1])  # S = 4 and N = 2, so the diagonal is at 2 and 4
    lagging, norm = itst.transport_losses(torch.full((2, 1, 2, 4), 0.25).double(), pairs)
    assert float(lagging) == approx(0.25 * ((0 + 0 + 0 + 1) + (2 + 1 + 0 + 0)) / 8)
    assert float(norm) == approx(0, abs=1e-5)
    norm = itst.transport_losses(torch.full((2, 1, 2, 4), 0.5).double(), pairs)[1]
    assert float(norm) == approx(math.sqrt(16 * 0.25**2))


def hmt_losses(confidence, probabilities, first_wait, length):
    steps, count = confidence.shape
    policy = models.translator({"type": "hmt", "first_wait": first_wait, "states": count}).policy
    moments = policy.moments(steps, torch.tensor([length]))
    real = torch.ones(1, steps, dtype=torch.bool)
    loss, chosen = hmt.marginalise(
        confidence.logit()[None], moments, probabilities.log()[None], real
    )
    return float(loss), float(hmt.latency_loss(chosen, moments, real))


@pytest.mark.parametrize(("first_wait", "length"), [(1, 9), (2, 4), (-1, 5), (3, 2)])
def test_hmt_equals_a_sum_over_state_sequences(first_wait, length):
    torch.manual_seed(length)
    steps, count = 4, 3
    confidence, probabilities = torch.rand(2, steps, count, dtype=torch.float64)
    c = torch.cat([confidence[:, :-1], torch.ones(steps, 1)], dim=1).tolist()
    t = [[min(max(first_wait + i + k, 1), length) for k in range(count)] for i in range(steps)]
    total = likelihood = wait = 0
    for states in itertools.product(range(count), repeat=steps):
        chance, last = 1, 0
        for i, k in enumerate(states):
            passed = math.prod(1 - c[i][j] for j in range(k) if t[i][j] >= last)
            chance *= c[i][k] * passed * (t[i][k] >= last)
            last = t[i][k]
        total += chance
        likelihood += chance * math.prod(float(probabilities[i, k]) for i, k in enumerate(states))
        wait += chance * sum(t[i][k] - t[i][0] for i, k in enumerate(states))
    assert total == approx(1)
    expected = -math.log(likelihood), wait / max(1, sum(row[-1] > row[0] for row in t))
    assert hmt_losses(confidence, probabilities, first_wait, length) == approx(expected, abs=1e-12)


def test_hmt_by_hand():
    losses = hmt_losses(tensor([[0.5] * 3] * 2), tensor([[0.2, 0.4, 0.8]] * 2), 1, 5)
    assert losses == approx((-math.log(0.2), 0.84375))


def test_hmt_with_one_state_is_wait_k():
    single = models.translator({"type": "hmt", "first_wait": 2, "states": 1})
    waiting = models.translator({"type": "wait_k", "k": 2})
    pairs = zip(greedy(single, PAIRS.source, None), greedy(waiting, PAIRS.source, 2), strict=True)
    assert all((a.pieces, a.delays) == (b.pieces, b.delays) for a, b in pairs)
    assert training_log_probs(single, PAIRS) == approx(training_log_probs(waiting, PAIRS))


def test_hmt_trains_the_states_that_it_decodes_with():
    student = models.translator({"type": "hmt", "first_wait": 1, "states": 3})
    pairs = models.batch([11], [6])
    outcome = student.policy.train_pass(student.network, pairs, Lesson())
    stream = student.policy.stream(student.network, student.network.encode(pairs.source), None)
    for i, previous in enumerate(pairs.previous.T):
        written = stream.step(previous)
        state = int(written.delays) - (1 + i)
        torch.testing.assert_close(written.log_probs[0], outcome.passes[state].log_probs[i])
    assert sum(outcome.readings[f"state_{k}"].item() for k in (1, 2, 3)) == approx(1)


@pytest.mark.parametrize(
    ("policy", "delays", "verdict"),
    [
        ({"type": "mma"}, [8, 8, 8, 8], "always waits"),
        ({"type": "mma"}, [1, 1, 2, 4], "never chooses"),
        ({"type": "mma"}, [2, 2, 5, 8], None),
        ({"type": "itst"}, [2, 3, 4, 5], "never chooses"),
        ({"type": "hmt", "first_wait": 3}, [3, 4, 5, 6], "never chooses"),
        ({"type": "hmt", "first_wait": 3}, [3, 6, 6, 6], None),
        ({"type": "hmt", "first_wait": 9}, [8, 8, 8, 8], None),
        ({"type": "wait_k"}, [1, 2, 3, 4], None),
        ({"type": "offline"}, [8, 8, 8, 8], None),
    ],
)
def test_a_policy_that_decides_nothing_is_reported(policy, delays, verdict):
    outputs = [Translation("a b c", piece_delays=delays, source_pieces=8)] * 5
    found = degenerate(models.translator(policy).policy, outputs)
    assert found.startswith(verdict) if verdict else found is None
