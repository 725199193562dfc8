"""Read all of a sweep's splits before anything is trained, and hold them against each other."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from simtune.recipe import InputError, SettingError
from simtune_trainables.data import direction
from simtune_trainables.data.held_out import (
    MOST_SHARE,
    check_not_chosen_on,
    check_unseen,
    shared_lines,
)
from simtune_trainables.data.languages import matching
from simtune_trainables.data.origin import Origin, survey
from simtune_trainables.data.preparation import (
    Wishes,
    check_alike,
    check_training,
    checked_survey,
    model_units,
    text_settings,
    texts_of,
)
from simtune_trainables.data.units import Unit

MAX_LENGTH = 200
"""In pieces, unless a sweep sets another."""


@dataclass(frozen=True)
class Given:
    """One split, under its key in `data`."""

    key: str
    origin: Origin
    names: tuple[str, ...] | None
    """Those of its files or columns. None for a named corpus, whose text is known."""
    length: int | None
    """That of a named corpus, which may not be here to read."""


@dataclass(frozen=True)
class Facts:
    length: int
    references: int = 1
    longest: tuple[int, int, int] = (0, 0, 0)
    may_be_long: bool = False
    """Whether more than a few pairs could be over the default `max_length`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that its `text` stage needs beyond its origin's."""
    in_training: bool = False
    """Whether some of its sources were found in the training text."""


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SettingError(key, str(error)) from None


@functools.lru_cache(maxsize=64)
def inspect(
    splits: tuple[Given, ...], wishes: Wishes, trains: bool, overlap: str | None
) -> dict[str, Facts]:
    """`splits` are the training text, the validation set, and then the test sets."""
    training = splits[0]
    # A named corpus is read only to compare the user's own files with it.
    mixed = any(split.names is not None for split in splits)
    read = [s for s in splits if s.length is None or (mixed and s.origin.is_local)]
    lengths = {split.key: split.length or 0 for split in splits}
    for split in read:
        with blaming(split.key):
            lengths[split.key] = checked_survey(split.origin).length
    known = training if training in read else None
    one_language = matching(wishes.languages[0], {wishes.languages[1]})
    for split in read if mixed and not one_language else ():
        with blaming(split.key):
            _check_direction(split, known if split is not training else None, wishes)
    units: list[Unit] = ["word", "word"]
    seen: set[str] = set()
    if trains:
        seen = _check_overlap(splits, read if mixed else [], lengths, wishes, overlap)
        if known and mixed:
            units = _check_forms(read, wishes)
    facts = {s.key: Facts(lengths[s.key], in_training=s.key in seen) for s in splits}
    for split in (split for split in read if split.names is not None):
        found = survey(split.origin)
        settings = text_settings(split.origin, wishes, units)
        facts[split.key] = replace(
            facts[split.key],
            references=len(found.head) - 1,
            longest=found.longest,
            may_be_long=_may_be_long(found.sample[:2]),
            settings=settings,
        )
    return facts


def _may_be_long(sides: list[list[str]]) -> bool:
    """No piece is shorter than a byte. The margin allows for this being a sample."""
    sizes = [max(len(line.encode()) for line in pair) for pair in zip(*sides, strict=True)]
    return sum(size >= MAX_LENGTH for size in sizes) > MOST_SHARE / 2 * len(sizes)


def _check_direction(split: Given, training: Given | None, wishes: Wishes) -> None:
    sides = [text.lines for text in texts_of(split.origin, wishes)]
    if split.names is not None:
        names = [*split.names, *(f"reference {n}" for n in range(len(split.names), len(sides)))]
        direction.check_sides(sides[0], sides[1:], names)
        direction.check_stated(survey(split.origin).stated, wishes.languages)
        direction.check_named(split.names, wishes.languages)
        direction.check_scripts(sides, wishes.languages)
    if training:
        direction.check_like_training(sides, [t.lines for t in texts_of(training.origin, wishes)])


def _check_forms(splits: list[Given], wishes: Wishes) -> list[Unit]:
    """Returns the units that a model of this text counts in."""
    training, *scored = splits
    if training.names is not None:
        with blaming(training.key):
            check_training(training.origin, wishes)
    units = model_units(training.origin, [split.origin for split in scored], wishes)
    for split in scored:
        with blaming(split.key):
            check_alike(split.origin, training.origin, wishes, units)
    return units


def _check_overlap(
    splits: tuple[Given, ...],
    read: list[Given],
    lengths: Mapping[str, int],
    wishes: Wishes,
    overlap: str | None,
) -> set[str]:
    """Returns the keys of the splits that have sources in the training text."""
    if overlap == "keep":
        return set()
    training, validation, *tests = splits

    def shared(scored: list[Given], other: Given) -> dict[str, list[int]]:
        found = {s.key: [*range(1, lengths[s.key] + 1)] for s in scored if s.origin == other.origin}
        if other in read and (rest := [s for s in scored if s in read and s.key not in found]):
            lines = shared_lines(tuple(split.origin for split in rest), other.origin, wishes)
            found |= {split.key: own for split, own in zip(rest, lines, strict=True)}
        return found

    for key, lines in shared(tests, validation).items():
        with blaming(key):
            check_not_chosen_on(lines, lengths[key])
    seen = shared([validation, *tests], training)
    for key, lines in seen.items() if overlap is None else ():
        with blaming(key):
            check_unseen(lines, lengths[key])
    return {key for key, lines in seen.items() if lines}
