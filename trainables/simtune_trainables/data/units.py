"""What latency and hallucination count: words, or smaller units where a text has no spaces."""

import collections
import itertools
from collections.abc import Iterable
from typing import Literal

import regex

Unit = Literal["word", "character", "syllable"]

_IN_CHARACTERS = {
    "Han": r"\p{Han}",
    "Japanese": r"\p{Hiragana}\p{Katakana}",
    **{name: rf"\p{{{name}}}" for name in ("Thai", "Lao", "Khmer", "Myanmar")},
}
_IN_SYLLABLES = {
    name: rf"\p{{{name}}}"
    for name in (
        *("Tibetan", "Yi", "Javanese", "Balinese", "Buginese", "Batak", "Bopomofo"),
        *("Tai_Le", "New_Tai_Lue", "Tai_Tham", "Tai_Viet", "Ahom", "Tangut", "Nushu"),
    )
}
_SCRIPTS, _MORE_SCRIPTS = "".join(_IN_CHARACTERS.values()), "".join(_IN_SYLLABLES.values())
_MARKS = r"\u3001-\u303f\u30fc\uff01-\uff0f\uff1a-\uff20"  # the scripts' own punctuation
_UNSPACED = {"character": _SCRIPTS + _MARKS, "syllable": _SCRIPTS + _MARKS + _MORE_SCRIPTS}
_TIBETAN_SYLLABLE = r"[\u0f40-\u0fbc]+[\u0f0b\u0f0c]?"  # with the dot that ends it
_CHARACTERS = {unit: regex.compile(rf"[{own}]\p{{M}}*") for unit, own in _UNSPACED.items()}
_SPACES = {
    unit: regex.compile(rf"(?<={character.pattern}) | (?={character.pattern})")
    for unit, character in _CHARACTERS.items()
}
# A run of other characters, such as a number or a Latin name, stays one unit.
_UNITS = {unit: rf"{_CHARACTERS[unit].pattern}|[^\s{own}]+" for unit, own in _UNSPACED.items()}
_PATTERNS = {
    "word": regex.compile(r"\S+"),
    "character": regex.compile(_UNITS["character"]),
    "syllable": regex.compile(f"{_TIBETAN_SYLLABLE}|{_UNITS['syllable']}"),
}
_NEIGHBOURS = regex.compile(rf"[{_SCRIPTS}]( ?)(?=[{_SCRIPTS}])")
_RUN = regex.compile(rf"[{_SCRIPTS}{_MORE_SCRIPTS}]+")
_OTHER_WORD = regex.compile(rf"(?:(?![{_UNSPACED['syllable']}])\p{{L}}\p{{M}}*)+")
# In the other scripts, a vowel or a tone may still follow its letter.
_WHOLE = regex.compile(
    rf"[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Yi}}{_MARKS}]\p{{M}}*|[\u0f40-\u0fbc]+\u0f0b"
)
UNIT_SAMPLE = 10_000
# Segmented Chinese has a space in about half of the gaps between characters.
_SEGMENTED = 0.2


def _sample(sentences: Iterable[str]) -> str:
    """Empty if it has none of these scripts, which its distinct characters show far sooner."""
    sample = "\n".join(itertools.islice(sentences, UNIT_SAMPLE))
    return sample if _RUN.search("".join(set(sample))) else ""


def script_of(sentences: Iterable[str]) -> str | None:
    """The script without spaces that a text is in, whether or not someone has segmented it."""
    sample = _sample(sentences)
    own = "".join(_RUN.findall(sample))
    if not own or len(own) < len(_OTHER_WORD.findall(sample)):
        return None
    times = collections.Counter(own)
    counts = {
        name: sum(times[letter] for letter in regex.findall(f"[{letters}]", "".join(times)))
        for name, letters in (_IN_CHARACTERS | _IN_SYLLABLES).items()
    }
    # Japanese can have more Han characters than kana.
    if 20 * counts["Japanese"] > counts["Han"]:
        counts["Japanese"] += counts.pop("Han")
    return max(counts, key=counts.__getitem__)


def finest_unit(sentences: Iterable[str]) -> Unit:
    """What a text would count in if nobody had segmented it."""
    script = script_of(sentences)
    return "word" if script is None else "syllable" if script in _IN_SYLLABLES else "character"


def segmentation(sentences: Iterable[str]) -> float:
    """The share of the gaps between characters of a script without spaces that hold a space."""
    gaps = _NEIGHBOURS.findall(_sample(sentences))
    return gaps.count(" ") / len(gaps) if gaps else 0.0


def is_unbroken(sentences: Iterable[str]) -> bool:
    """Whether much of a text is long runs of characters: the plainest case for counting those."""
    sample = _sample(sentences)
    gaps = _NEIGHBOURS.findall(sample)
    mostly_unspaced_script = len(gaps) > 0.2 * len(sample.replace(" ", ""))
    return mostly_unspaced_script and gaps.count(" ") < _SEGMENTED * len(gaps)


def unit_of(sentences: Iterable[str]) -> Unit:
    """Words, unless the text is in a script without spaces and nobody has segmented it."""
    sample = list(itertools.islice(sentences, UNIT_SAMPLE))
    if is_unbroken(sample):
        return "character"
    return "word" if segmentation(sample) >= _SEGMENTED else finest_unit(sample)


def split_units(sentence: str, unit: Unit) -> list[str]:
    # Only on control characters do Python and `regex` disagree about what a space is.
    if unit == "word" and sentence.isprintable():
        return sentence.split()
    return _PATTERNS[unit].findall(sentence)


def unit_spans(sentence: str, unit: Unit) -> list[tuple[int, int]]:
    return [match.span() for match in _PATTERNS[unit].finditer(sentence)]


def unsegmented(sentence: str, unit: Unit) -> str:
    """Without the spaces next to characters: only two runs of other letters need one."""
    return sentence if unit == "word" else _SPACES[unit].sub("", " ".join(sentence.split()))


def join_units(units: Iterable[str], unit: Unit = "character") -> str:
    return unsegmented(" ".join(units), unit)


def characters_in(text: str, unit: Unit) -> list[str]:
    """Each character that no piece may join to another, since a unit can end after it."""
    return [found[0] for found in _CHARACTERS[unit].findall(text)]


def is_whole_character(text: str) -> bool:
    """Whether nothing that follows could extend this unit."""
    return _WHOLE.fullmatch(text) is not None
