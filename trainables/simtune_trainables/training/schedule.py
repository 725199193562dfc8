"""The learning rate, as a function of the update number so that resuming needs only that."""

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
