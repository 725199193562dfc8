"""Keep the sentences that are scored apart from those that a model learns from or is chosen on."""

import functools
from collections.abc import Iterable

from simtune.recipe import InputError
from simtune_trainables.data.origin import Origin
from simtune_trainables.data.preparation import Wishes, texts_of

MOST_SHARE = 0.05
"""Of overlap, and of pairs that are too long. Real corpora have a little of both."""
_LINES_SHOWN = 5


def essence(sentence: str) -> str:
    """What two equal sentences share, however each was tokenised or segmented."""
    return sentence.replace(" ", "")


def essences(origin: Origin, wishes: Wishes) -> Iterable[str]:
    return map(essence, map(texts_of(origin, wishes)[0].form.unmarked, origin.sources()))


@functools.lru_cache(maxsize=64)
def shared_lines(scored: tuple[Origin, ...], other: Origin, wishes: Wishes) -> list[list[int]]:
    """For each of `scored`, the lines whose source is also in `other`, which is read once."""
    sources = [list(essences(origin, wishes)) for origin in scored]
    wanted = {source for each in sources for source in each} - {""}
    shared = wanted.intersection(essences(other, wishes))
    return [[number for number, s in enumerate(each, 1) if s in shared] for each in sources]


def listed(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:_LINES_SHOWN])) + ", ..." * (len(lines) > _LINES_SHOWN)


def check_unseen(lines: list[int], length: int) -> None:
    if len(lines) > MOST_SHARE * length:
        raise InputError(
            f"{len(lines):,} of its {length:,} sources overlap with the training data (lines "
            f"{listed(lines)}), so its scores would be too good; set data.overlap to drop, to "
            "leave those pairs out of training, or to keep, to accept them"
        )


def check_not_chosen_on(lines: list[int], length: int) -> None:
    if len(lines) > MOST_SHARE * length:
        raise InputError(
            f"{len(lines):,} of its {length:,} sources overlap with the validation set (lines "
            f"{listed(lines)}), on which models are chosen, so its scores would be too good; "
            "give data.valid other sentences, or set data.overlap to keep, to accept them"
        )
