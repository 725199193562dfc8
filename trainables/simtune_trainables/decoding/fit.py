"""Whether a model can read a text at all. Where it cannot, every score would be meaningless."""

import collections
from collections.abc import Iterable, Sequence

from simtune.recipe import InputError
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.plain import to_plain
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import split_units
from simtune_trainables.limits import MOST_CHARACTERS, too_long
from simtune_trainables.models.model import Model

_SAMPLE = 2000
_MOST_UNWRITABLE = 0.02
"""The share of the words that may hold a letter which the model lacks."""


def as_trained(model: Model, lines: Sequence[str]) -> list[str]:
    """All the lines of one input, in the form of the model's training text."""
    marker = model.tokenizer.marker
    plain = to_plain(lines, marker=marker, keep_tokens=model.usage.keeps_tokens)
    return [line.marked(marker) if marker else line.text for line in plain]


def length_problem(
    model: Model, line: str, side: int = 0, most: int = MOST_CHARACTERS
) -> str | None:
    if problem := too_long(len(line), most):
        return problem
    positions = model.translator.network.positions
    if positions and (pieces := len(model.tokenizer.encode(line, side))) > positions:
        return (
            f"the sentence has {pieces:,} pieces, and this model's limit is {positions:,}; "
            "split it into shorter ones"
        )
    return None


def check_lengths(model: Model, sources: Iterable[str], name: str) -> None:
    for number, line in enumerate(sources, 1):
        if problem := length_problem(model, line):
            raise InputError(f"line {number} of {name}, which begins {line[:20]!r}: {problem}")


def check_pairs(model: Model, corpus: Corpus) -> None:
    positions = model.translator.network.positions
    if positions and (longest := corpus.lengths.max()) > positions:
        marks = max(len(model.tokenizer.framed([], side)) for side in (0, 1))
        raise InputError(
            f"data.train has a sentence of {longest:,} pieces, and this model's limit is "
            f"{positions:,}; set data.max_length to {positions - marks}"
        )


def check_units(model: Model, text: ParallelText) -> None:
    for side, name in enumerate(("source", "reference")[: 1 + text.references]):
        if (model.tokenizer.units[side], text.unit(side)) == ("word", "character"):
            raise InputError(
                f"the training text is segmented into words, but the {name} that begins "
                f"{next(text.sentences(side))[:20]!r} is not, so its latency would be wrong; "
                "segment all splits alike"
            )


def check_letters(model: Model, text: ParallelText) -> None:
    """A pretrained vocabulary was learnt from other text, and fine-tuning cannot add to it."""
    if model.tokenizer.unwritable is None or not text.references:
        return
    tokenizer, lines = model.tokenizer, spread(text.lines(1), text.length, _SAMPLE)
    words = collections.Counter(w for line in lines for w in split_units(line, tokenizer.units[1]))
    letters = collections.Counter(c for line in lines for c in line if c.isalnum())
    lacking = [
        letter
        for letter, _ in letters.most_common()
        if tokenizer.unwritable in tokenizer.body(letter, 1)
    ]
    unwritable = sum(
        count
        for word, count in words.items()
        if not set(word).isdisjoint(lacking) and tokenizer.unwritable in tokenizer.body(word, 1)
    )
    if unwritable > _MOST_UNWRITABLE * words.total():
        raise InputError(
            f"the model's vocabulary lacks the letters {' '.join(lacking[:10])}, so it has only "
            f"its unknown piece for {unwritable / words.total():.0%} of the target's words; choose "
            "a model that can write this language, or replace those letters in the text"
        )
