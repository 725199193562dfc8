"""Small random models in float64, where no rounding can flip a threshold."""

import random

import torch

from simtune_trainables.data.batches import Batch, pad
from simtune_trainables.data.vocabulary import EOS
from simtune_trainables.kd_simt.objective import DistillationObjective
from simtune_trainables.models.settings import Shape
from simtune_trainables.models.transformer import Sizes
from simtune_trainables.models.translator import Translator
from simtune_trainables.policies.base import Lesson
from simtune_trainables.policies.settings import read_policy
from simtune_trainables.training.objective import Objective, Share

PIECES = 14
KD = {
    "teacher": "joint",
    "hrd": {"weight": 0.1, "encoder": [1, 2], "decoder": [1, 2]},
    "opd": {"weight": 1.0, "temperature": 1.0},
}


def translator(policy, seed=0, pieces=PIECES, **shape):
    torch.manual_seed(seed)
    # With tied embeddings, a random model only ever repeats its input.
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "width": 16, "ffn": 24, "heads": 2}
    shape = Shape(**sizes | {"norm": "pre", "dropout": 0, "tie_embeddings": False} | shape)
    return Translator(shape, Sizes(pieces, pieces, True), read_policy(policy)).double().eval()


def objective(student, kd=None):
    if kd is None:
        return Objective(student)
    teacher = translator({"type": "offline"}, 1, student.sizes.target, **student.shape.model_dump())
    return DistillationObjective(student, teacher, kd)


def sentences(lengths, seed=0):
    rng = random.Random(seed)
    return [[*(rng.randrange(4, PIECES) for _ in range(n)), EOS] for n in lengths]


def batch(source_lengths, target_lengths, seed=0):
    return Batch(pad(sentences(source_lengths, seed)), pad(sentences(target_lengths, seed + 1)))


def terms(goal, pairs, lesson=None, source_pieces=None, target_pieces=None):
    share = Share(
        1,
        0,
        source_pieces or int(pairs.source_mask.sum()),
        target_pieces or int(pairs.target_mask.sum()),
    )
    return goal(pairs, lesson or Lesson(50, 100, 10, 0.1), share)
