"""What latency and hallucination count: words, or characters where a text has no spaces."""

import itertools
from collections.abc import Iterable
from typing import Literal

import regex

Unit = Literal["word", "character"]

_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_MARKS = r"\u3001-\u303f\u30fc\uff01-\uff0f\uff1a-\uff20"  # the scripts' own punctuation
_CHARACTER = regex.compile(rf"[{_SCRIPTS}{_MARKS}]\p{{M}}*")
_NEIGHBOURS = regex.compile(rf"[{_SCRIPTS}]( ?)(?=[{_SCRIPTS}])")
_SPACE_BY_CHARACTER = regex.compile(rf"(?<={_CHARACTER.pattern}) | (?={_CHARACTER.pattern})")
_PATTERNS = {
    "word": regex.compile(r"\S+"),
    # A run of other characters, such as a number or a Latin name, stays one unit.
    "character": regex.compile(rf"{_CHARACTER.pattern}|[^\s{_SCRIPTS}{_MARKS}]+"),
}


def unit_of(sentences: Iterable[str]) -> Unit:
    """`character` for text in a script without spaces that nobody has segmented."""
    sample = "\n".join(itertools.islice(sentences, 10_000))
    gaps = _NEIGHBOURS.findall(sample)
    mostly_unspaced_script = len(gaps) > 0.2 * len(sample.replace(" ", ""))
    # Segmented Chinese has a space in about half of the gaps between characters.
    return "character" if mostly_unspaced_script and gaps.count(" ") < 0.2 * len(gaps) else "word"


def split_units(sentence: str, unit: Unit) -> list[str]:
    return _PATTERNS[unit].findall(sentence)


def unit_spans(sentence: str, unit: Unit) -> list[tuple[int, int]]:
    return [match.span() for match in _PATTERNS[unit].finditer(sentence)]


def join_units(units: Iterable[str]) -> str:
    """Text from `character` units alone: only two runs of other characters need a space."""
    return _SPACE_BY_CHARACTER.sub("", " ".join(units))


def characters_in(text: str) -> list[str]:
    """Each character that is a unit of its own."""
    return [unit[0] for unit in _CHARACTER.findall(text)]


def is_whole_character(text: str) -> bool:
    """Whether nothing that follows could extend this `character` unit."""
    return _CHARACTER.fullmatch(text) is not None
