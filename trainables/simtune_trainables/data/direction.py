"""Signs that files are the wrong way round, or that one stands for both sides."""

import collections
import functools
from collections.abc import Sequence

import regex

from simtune.recipe import InputError
from simtune_trainables.data.languages import SCRIPTS, language_code
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import split_units

Text = Sequence[str]
_LINES = 2000
_SIDES = ("source", "target")
_LETTER = regex.compile(r"\p{L}")
_SWAP = "swap source and target, or correct data.source and data.target"


def check_sides(source: Text, references: Sequence[Text], names: Sequence[object]) -> None:
    """`names` are those of the source and then of each reference."""
    for reference, name in zip(references, names[1:], strict=False):
        same = [a == b for a, b in zip(source, reference, strict=False) if b and _LETTER.search(a)]
        if sum(same) > 0.9 * len(same):
            raise InputError(
                f"{names[0]} and {name} hold the same text, so it would be both source and "
                "reference; give the translation as the reference"
            )


def check_stated(stated: Sequence[str | None], languages: Sequence[str]) -> None:
    """`stated` is the language that each side's file says it holds."""
    for index, label in enumerate(stated):
        side = min(index, 1)
        found, wanted = language_code(label), language_code(languages[side])
        if found and wanted and found != wanted:
            raise InputError(
                f"the {_SIDES[side]} file gives its language as {label}, but data.{_SIDES[side]} "
                f"is {languages[side]}; give the files of the direction "
                f"{languages[0]} to {languages[1]}"
            )


def check_named(names: Sequence[str], languages: Sequence[str]) -> None:
    """`names` are those of the sides' files or columns, such as `test.de.gz`."""
    labels = [label.lower() for label in languages]
    if not all(len(label) == 2 or language_code(label) for label in labels):
        return

    def side_in(name: str) -> int | None:
        parts = reversed(name.lower().split("."))
        return next((labels.index(part) for part in parts if part in labels), None)

    if names and all(side_in(name) == (index == 0) for index, name in enumerate(names)):
        raise InputError(
            f"by its name, the source {names[0]} is in the target language, {languages[1]}; {_SWAP}"
        )


def check_scripts(sides: Sequence[Text], languages: Sequence[str]) -> None:
    scripts = [SCRIPTS.get(language_code(label) or "") for label in languages]
    if None in scripts or scripts[0] == scripts[1]:
        return

    def letters(side: Text, script: str | None) -> int:
        return len(regex.findall(rf"\p{{{script}}}", " ".join(spread(side, len(side), _LINES))))

    def is_crossed(side: Text, index: int) -> bool:
        return letters(side, scripts[1 - index]) > 20 * letters(side, scripts[index])

    # One side alone may have been transliterated.
    if len(sides) > 1 and all(map(is_crossed, sides, range(2))):
        raise InputError(
            f"the source is in the script of the language {languages[1]}, and the target in that "
            f"of {languages[0]}; {_SWAP}"
        )


def check_like_training(sides: Sequence[Text], training: Sequence[Text]) -> None:
    for index, side in enumerate(sides):
        own = min(index, 1)
        if _is_rather(side, training[1 - own], training[own]):
            raise InputError(
                f"its {_SIDES[own]} is in the language of the training text's {_SIDES[1 - own]}; "
                "the sides are swapped, here or in data.train, so give both in one direction"
            )


def check_output(source: Text, output: Text, reference: Text, names: Sequence[object]) -> None:
    """An output is in its reference's language. `names` are those of the three, in this order."""
    for odd, (text, like, unlike) in (
        (2, (output, source, reference)),
        (1, (source, reference, output)),
    ):
        # Texts of one language share most of their words, so most of those speak for neither.
        if _words(unlike) and _is_rather(text, like, unlike, 0.4):
            raise InputError(
                f"{names[0]} is in the language of {names[3 - odd]}, and {names[odd]} is not; swap "
                f"--source and --{'reference' if odd == 2 else 'hypothesis'}, or add --trust-sides "
                "if the files are right, as for a system that copies its source"
            )


def _is_rather(text: Text, like: Text, unlike: Text, share: float = 0) -> bool:
    """Each word that is far commoner in one of two texts speaks for it. Over `share` have to."""
    known, words = [_shares(tuple(side)) for side in (like, unlike)], _words(text)
    votes = [
        sum(count for word, count in words.items() if own.get(word, 0) > 4 * other.get(word, 0))
        for own, other in (known, known[::-1])
    ]
    return votes[0] >= 5 and votes[0] > max(4 * votes[1], share * words.total())


def _words(text: Text) -> collections.Counter[str]:
    units = split_units(" ".join(spread(text, len(text), _LINES)).lower(), "syllable")
    return collections.Counter(filter(_LETTER.search, units))


@functools.lru_cache(maxsize=2)
def _shares(text: tuple[str, ...]) -> dict[str, float]:
    counts = _words(text)
    total = counts.total()
    return {word: count / total for word, count in counts.items()}
