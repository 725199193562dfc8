"""Everything that is a function of the update number, so that resuming needs only that number."""

import hashlib

import torch

from simtune_trainables.training.settings import Train

_FIRST_RATE = 1e-7


def learning_rate(train: Train, update: int) -> float:
    """The rate of an update, which counts from 1."""
    warmup = train.warmup or 0
    if update <= warmup:
        return _FIRST_RATE + (train.lr - _FIRST_RATE) * update / warmup
    if train.schedule == "linear":
        return train.lr * (train.updates - update + 1) / (train.updates - warmup)
    return float(train.lr * (max(warmup, 1) / update) ** 0.5)


def seed_torch(seed: int, *purpose: object) -> None:
    """Start a random stream of its own for one purpose, such as the student's pass in update 7.

    No draw then depends on an earlier one. A teacher cannot shift the student's dropout, so
    variants stay paired, and the run's seed with the update number is the whole random state.
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    torch.manual_seed(int.from_bytes(digest[:8]))
