"""Whether a model can read a text at all. Where it cannot, every score would be meaningless."""

import collections
from collections.abc import Iterable, Sequence

from simtune.recipe import InputError
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.plain import to_plain
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import split_units
from simtune_trainables.limits import MOST_CHARACTERS, too_long
from simtune_trainables.models.any import AnyModel
from simtune_trainables.models.translator import TrainedModel

_SAMPLE = 2000
_MOST_UNWRITABLE = 0.02
"""The share of the words that may hold a letter which the model lacks."""


def as_trained(model: AnyModel, lines: Sequence[str]) -> list[str]:
    """All the lines of one input, in the form of the model's training text."""
    marker = model.vocabularies.source.marker if isinstance(model, TrainedModel) else None
    plain = to_plain(lines, marker=marker, keep_tokens=True)
    return [line.marked(marker) if marker else line.text for line in plain]


def length_problem(
    model: AnyModel, line: str, side: int = 0, most: int = MOST_CHARACTERS
) -> str | None:
    if problem := too_long(len(line), most):
        return problem
    if model.positions and (pieces := len(model.vocabularies.encode(line, side))) > model.positions:
        return (
            f"the sentence has {pieces:,} pieces, and this model's limit is {model.positions:,}; "
            "split it into shorter ones"
        )
    return None


def check_lengths(model: AnyModel, sources: Iterable[str], name: str) -> None:
    for number, line in enumerate(sources, 1):
        if problem := length_problem(model, line):
            raise InputError(f"line {number} of {name}, which begins {line[:20]!r}: {problem}")


def check_units(model: AnyModel, text: ParallelText) -> None:
    for side, name in enumerate(("source", "reference")[: 1 + text.references]):
        if (model.vocabularies.units[side], text.unit(side)) == ("word", "character"):
            raise InputError(
                f"the training text is segmented into words, but the {name} that begins "
                f"{next(text.sentences(side))[:20]!r} is not, so its latency would be wrong; "
                "segment all splits alike"
            )


def check_letters(model: AnyModel, text: ParallelText) -> None:
    """A pretrained vocabulary was learnt from other text, and fine-tuning cannot add to it."""
    if isinstance(model, TrainedModel) or not text.references:
        return
    coder, lines = model.vocabularies, spread(text.lines(1), text.length, _SAMPLE)
    words = collections.Counter(w for line in lines for w in split_units(line, coder.units[1]))
    letters = collections.Counter(c for line in lines for c in line if c.isalnum())
    lacking = [
        letter for letter, _ in letters.most_common() if coder.unwritable in coder.body(letter, 1)
    ]
    unwritable = sum(
        count
        for word, count in words.items()
        if not set(word).isdisjoint(lacking) and coder.unwritable in coder.body(word, 1)
    )
    if unwritable > _MOST_UNWRITABLE * words.total():
        raise InputError(
            f"the model's vocabulary lacks the letters {' '.join(lacking[:10])}, so it has only "
            f"its unknown piece for {unwritable / words.total():.0%} of the target's words; choose "
            "a model that can write this language, or replace those letters in the text"
        )
