"""Small random models in float64, where no rounding can flip a threshold."""

import functools
import random
import tempfile
from pathlib import Path

import torch

from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.settings import SentencePiece
from simtune_trainables.data.tokenizer import EOS
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.data.vocabulary import Vocabularies, learn_pieces
from simtune_trainables.kd_simt.distillation import Terms
from simtune_trainables.kd_simt.objective import DistillationObjective
from simtune_trainables.models.translator import Translator
from simtune_trainables.networks.settings import Shape
from simtune_trainables.networks.transformer import Transformer
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import read_policy
from simtune_trainables.training.objective import MicroBatch, Objective

PIECES = 14
_SCRATCH = tempfile.TemporaryDirectory()
KD = {
    "teacher": "joint",
    "hrd": {"weight": 0.1, "encoder": [1, 2], "decoder": [1, 2]},
    "opd": {"weight": 1.0, "temperature": 1.0},
}


def translator(policy, seed=0, tokenizer=None, **shape):
    torch.manual_seed(seed)
    # With tied embeddings, a random model only ever repeats its input.
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "width": 16, "ffn": 24, "heads": 2}
    shape = Shape(**sizes | {"norm": "pre", "dropout": 0, "tie_embeddings": False} | shape)
    network = Transformer(shape, tokenizer or Vocabularies.numbered(PIECES))
    return Translator(network, read_policy(policy)).double().eval()


def objective(student, kd=None):
    if kd is None:
        return Objective(student)
    network = student.network
    teacher = translator({"type": "offline"}, 1, network.tokenizer, **dict(network.shape))
    return DistillationObjective(student, teacher, Terms(**kd))


def sentences(lengths, seed=0):
    rng = random.Random(seed)
    return [[*(rng.randrange(4, PIECES) for _ in range(n)), EOS] for n in lengths]


def batch(source_lengths, target_lengths, seed=0):
    return Batch(pad(sentences(source_lengths, seed)), pad(sentences(target_lengths, seed + 1)))


def terms(goal, pairs, lesson=None, source_pieces=None, target_pieces=None):
    micro = MicroBatch(
        1,
        0,
        source_pieces or int(pairs.source_mask.sum()),
        target_pieces or int(pairs.target_mask.sum()),
    )
    return goal(pairs, lesson or Lesson(50, 100, 10, 0.1), micro)


def values_and_gradients(goal, pairs):
    """Each term's value, and each weight's gradient of their weighted sum."""
    goal.zero_grad()
    found = terms(goal, pairs)
    sum(term.weight * term.value for term in found.values()).backward()
    gradients = {name: each.grad for name, each in goal.named_parameters()}
    return {name: term.value for name, term in found.items()}, gradients


@functools.cache
def toy_tokenizer():
    lines = [line for pair in toy_pairs("valid") for line in pair]
    pieces = learn_pieces(lines, SentencePiece(size=70))
    return Vocabularies.write(Path(_SCRATCH.name), [pieces], ["word", "word"], None)
