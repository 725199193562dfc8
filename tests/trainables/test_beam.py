import itertools

import torch
from pytest import approx

from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.tokenizer import EOS, UNK
from simtune_trainables.data.vocabulary import Vocabularies
from simtune_trainables.decoding import greedy as decoding
from simtune_trainables.decoding.beam import beam_search
from simtune_trainables.models.caps import Caps
from translation import models

SOURCES = models.sentences([3, 7, 1, 5])


def test_a_beam_of_one_is_greedy_and_a_batch_changes_nothing():
    student = models.translator({"type": "offline"})
    found = beam_search(student, pad(SOURCES), 1), decoding.greedy(student, pad(SOURCES), None)
    for ours, greedy in zip(*found, strict=True):
        assert (ours.pieces, ours.attention) == (greedy.pieces, approx(greedy.attention))
    together = [each.pieces for each in beam_search(student, pad(SOURCES), 4)]
    assert together == [beam_search(student, pad([source]), 4)[0].pieces for source in SOURCES]


def test_a_beam_wider_than_all_outputs_finds_the_best_by_brute_force():
    caps = Caps(ratio=2, longest=3)
    outputs = [
        [*body, EOS] for n in (1, 2, 3) for body in itertools.product([UNK, 4, 5, 6], repeat=n)
    ]
    beaten, seven = 0, Vocabularies.numbered(7)
    for seed in range(6):
        student, source = models.translator({"type": "offline"}, seed, seven), [4, 6, 5, EOS]
        totals = decoding.forced(student, Batch(pad([source] * len(outputs)), pad(outputs)), None)
        best = outputs[(totals.sum(dim=1) / torch.tensor(list(map(len, outputs)))).argmax()]
        assert beam_search(student, pad([source]), 100, caps)[0].pieces == best
        beaten += decoding.greedy(student, pad([source]), None, caps=caps)[0].pieces != best
    assert beaten
