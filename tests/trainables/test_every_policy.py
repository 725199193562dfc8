"""One suite for every policy, after a few updates with and without distillation."""

import functools
import itertools

import pytest
import torch
from pytest import approx
from torch.nn.functional import pad as widen

from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.tokenizer import BOS, EOS, PAD
from simtune_trainables.decoding.greedy import forced, greedy
from simtune_trainables.decoding.live import Sentence
from simtune_trainables.decoding.text import translate
from simtune_trainables.models.model import Model
from simtune_trainables.policies.base import Lesson
from translation import models
from translation.reference import Reference

# Settings under which a nearly random model both reads and writes.
CASES = {
    "offline": ({"type": "offline"}, None),
    "wait_k": ({"type": "wait_k", "k": 2}, 2),
    "multipath": ({"type": "multipath"}, 1),
    "mma": ({"type": "mma", "bias": 0.2}, None),
    "mma-hard": ({"type": "mma", "variant": "hard", "bias": 0.2}, None),
    "itst": ({"type": "itst", "offset": -0.9}, 0.55),
    "itst-floorless": ({"type": "itst", "offset": 0, "floor": False}, 0.92),
    "hmt": ({"type": "hmt", "first_wait": 2, "states": 3}, None),
    "hmt-negative": ({"type": "hmt", "first_wait": -1, "states": 4}, None),
}
SOURCES = models.sentences([1, 7, 3, 9, 5])
pytestmark = [
    pytest.mark.parametrize("case", CASES),
    pytest.mark.parametrize("kd", [False, True], ids=["plain", "kd"]),
]


@functools.cache
def trained(case, kd, tokenizer=None):
    student = models.translator(CASES[case][0], tokenizer=tokenizer, norm="post" if kd else "pre")
    goal = models.objective(student, models.KD if kd else None).train()
    optimiser = torch.optim.Adam(goal.optimised(), lr=2e-3)
    for seed in range(3):
        goal.zero_grad()
        terms = models.terms(goal, models.batch([1, 6, 4], [3, 5, 1], seed))
        sum(term.weight * term.value for term in terms.values()).backward()
        goal.finish_gradients(1.0)
        optimiser.step()
    return goal.eval()


def test_cached_batch_equals_the_prefix_only_reference(case, kd):
    student, latency = trained(case, kd).student, CASES[case][1]
    for source, got in zip(SOURCES, greedy(student, pad(SOURCES), latency), strict=True):
        pieces, delays, log_probs, attention = Reference(student, source, latency).decode()
        assert (got.pieces, got.delays) == (pieces, delays)
        assert got.log_probs == approx(log_probs, abs=1e-10)
        columns = itertools.zip_longest(*attention[:-1], [0] * len(source), fillvalue=0)
        assert got.attention.max(axis=0).tolist() == approx(
            [max(c) for c in columns][:-1], abs=1e-10
        )
        assert not {PAD, BOS} & set(pieces) and pieces[0] != EOS


def test_forced_streaming_equals_the_reference(case, kd):
    student, latency = trained(case, kd).student, CASES[case][1]
    targets = models.sentences([4, 1, 8, 6, 2], seed=3)
    got = forced(student, Batch(pad(SOURCES), pad(targets)), latency)
    for row, source, target in zip(got, SOURCES, targets, strict=True):
        expected = Reference(student, source, latency).decode(target)[2]
        assert row.tolist() == approx(expected + [0] * (len(row) - len(target)), abs=1e-10)


def test_batched_equals_single(case, kd):
    student, latency = trained(case, kd).student, CASES[case][1]
    for source, got in zip(SOURCES, greedy(student, pad(SOURCES), latency), strict=True):
        [alone] = greedy(student, pad([source]), latency)
        assert (got.pieces, got.delays) == (alone.pieces, alone.delays)
        assert got.log_probs == approx(alone.log_probs, abs=1e-10)


def test_unread_source_changes_nothing(case, kd):
    student, latency = trained(case, kd).student, CASES[case][1]
    sources = models.sentences([9, 12, 14], seed=5)
    checked = 0
    for source, got in zip(sources, greedy(student, pad(sources), latency), strict=True):
        early = [(i, g) for i, g in enumerate(got.delays, 1) if g < len(source)]
        changed = [source[:g] + tail for _, g in early for tail in models.sentences([0, 15], g)]
        others = greedy(student, pad(changed), latency) if early else []
        for index, other in enumerate(others):
            i = early[index // 2][0]
            assert (other.pieces[:i], other.delays[:i]) == (got.pieces[:i], got.delays[:i])
            assert other.log_probs[:i] == approx(got.log_probs[:i], abs=1e-10)
            checked += 1
    assert (checked == 0) == (case == "offline")


def test_padding_and_neighbours_change_no_loss(case, kd, monkeypatch):
    goal = trained(case, kd)
    if case == "multipath":  # its k is drawn for the whole batch
        monkeypatch.setattr(goal.student.policy, "training_latency", lambda batch: 2)
    sources, targets = models.sentences([1, 8, 4]), models.sentences([5, 1, 7], seed=1)

    def sums(pairs):
        terms = models.terms(goal, pairs, source_pieces=1, target_pieces=1)
        return {name: term.value.item() for name, term in terms.items() if term.weight}

    alone = [sums(Batch(pad([s]), pad([t]))) for s, t in zip(sources, targets, strict=True)]
    expected = {name: sum(each[name] for each in alone) for name in alone[0]}
    assert sums(Batch(pad(sources), pad(targets))) == approx(expected, rel=1e-10)
    assert sums(Batch(widen(pad(sources), (0, 3)), widen(pad(targets), (0, 2)))) == approx(
        expected, rel=1e-10
    )
    assert ({"hrd_encoder", "hrd_decoder", "opd", "teacher_ce"} <= expected.keys()) == kd


def test_every_weight_gets_a_finite_gradient_also_in_bf16(case, kd):
    student = models.translator(CASES[case][0]).float()
    goal = models.objective(student, models.KD if kd else None).float().train()
    with torch.autocast("cpu", torch.bfloat16):
        terms = models.terms(
            goal, models.batch([1, 30, 4], [25, 1, 3]), Lesson(9, 10, attention=True)
        )
    sum(term.weight * term.value for term in terms.values()).backward()
    assert {term.value.dtype for term in terms.values()} == {torch.float32}
    for name, weights in goal.named_parameters():
        assert weights.grad is not None and weights.grad.isfinite().all(), name


@pytest.mark.filterwarnings("ignore:the model ended this sentence early")
def test_word_by_word_equals_the_batch(case, kd):
    model = Model.of(trained(case, kd, models.toy_tokenizer()).student)
    lines = ["hund", "der mann hat den ball gesehen.", "die frau malt, weil Ärger das boot zieht."]
    for line, expected in zip(lines, translate(model, lines, CASES[case][1]), strict=True):
        sentence, words, got = Sentence(model, CASES[case][1]), line.split(), []
        for read, word in enumerate(words, 1):
            got += [(out, read) for out in sentence.push(word, last=read == len(words))]
        assert got == list(zip(expected.text.split(), expected.delays, strict=True))
        assert sentence.finished and sentence.text == expected.text
