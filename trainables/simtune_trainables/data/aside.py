"""Choose validation and test pairs from a text that comes without any."""

import random
from collections.abc import Iterable, Mapping

from simtune.recipe import InputError
from simtune_trainables.data.held_out import essence, essences
from simtune_trainables.data.origin import Origin, Row, survey
from simtune_trainables.data.preparation import Wishes, texts_of
from simtune_trainables.limits import too_long

_FEWEST_PAIRS = 200
_SIZES = {"valid": (500, 20), "test": (1000, 10)}
"""The most pairs, and one in how many at most."""


def set_aside(text: Origin, given: Mapping[str, Origin], wishes: Wishes) -> dict[str, list[Row]]:
    """Random pairs for each split that is not `given`. No source is in two of all these splits."""
    length = survey(text).length
    counts = {k: min(most, length // n) for k, (most, n) in _SIZES.items() if k not in given}
    if not counts:
        return {}
    wanted = sum(counts.values())
    taken = {source for origin in given.values() for source in essences(origin, wishes)}
    # Some of those drawn will be repeats, or have an empty side.
    unmarked, distinct = texts_of(text, wishes)[0].form.unmarked, {}
    for row in _drawn(text.rows(), length, 4 * wanted):
        if all(row) and not too_long(max(map(len, row))):
            distinct[essence(unmarked(row[0]))] = row
    rows = [row for source, row in distinct.items() if source not in taken]
    if length < _FEWEST_PAIRS or len(rows) < wanted:
        raise InputError(
            f"{text.path('source')} has too few different sentences to set some aside; give at "
            f"least {_FEWEST_PAIRS} pairs that differ, or give --valid and --test"
        )
    return {name: [rows.pop() for _ in range(count)] for name, count in counts.items()}


def _drawn(rows: Iterable[Row], length: int, count: int) -> list[Row]:
    """In a random order."""
    drawn = dict.fromkeys(random.Random(0).sample(range(length), count), tuple[str, ...]())
    drawn |= {number: tuple(row) for number, row in enumerate(rows) if number in drawn}
    return list(drawn.values())
