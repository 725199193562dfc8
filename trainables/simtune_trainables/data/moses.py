"""Recognise text whose punctuation was split from its words, and put it back."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import regex

from simtune_trainables.data.text import spread
from simtune_trainables.data.units import script_of, unit_of

_LINES = 2000
# The stops of other scripts. French puts a space before ASCII's ? ! : and ;, so those show nothing.
_STOP = r"[^\P{Terminal_Punctuation}\p{ASCII}]"
_SPACED = regex.compile(rf"[^\s.] (?:[.,]|{_STOP})(?: (?!\.)|$)|\w &apos;\w| @-@ ")
_ATTACHED = regex.compile(
    rf"(?<=[\p{{L}}\p{{M}}])(?:, |[?!]$|{_STOP}(?: |$))|(?<=[\p{{L}}\p{{M}}]{{2}})\.$"
)
_APOSTROPHE = re.compile(
    r"(?<=\w) ’ (?=(?:s|t|d|m|re|ve|ll)\b)|(?:(?<=\b[cdjlmnsto])|(?<=qu)) ’ (?=\w)", re.IGNORECASE
)
# Moses splits these too, but its detokeniser knows nothing of them.
_WITHIN_A_WORD = regex.compile(
    r"(?<=\d:) (?=\d)|(?<=\w) (?=[/_] \w|n't\b)|(?<=\w [/_]) (?=\w)"
    rf"| (?={_STOP}|\u200c )|(?<= \u200c) "
)
# What Moses writes, and what would stand there otherwise.
_ESCAPED = {r"(?<!\S)&(?:quot;(?!\S)|apos;|#\d+;(?!\S))": r"[\"'\[\]|]", " @-@ ": r"\w-\w"}
_CLOSING = {"“": "”", "„": "“”", "‘": "’", "‚": "‘’", "«": "»", "»": "«"}
_QUOTES = re.compile("[“”„‘’‚«»]")
_NO_SPACE = "\0"


def is_tokenized(lines: Sequence[str]) -> bool | None:
    """None if the text shows neither."""
    sample = [line for line in spread(lines, len(lines), _LINES) if line]
    others = [line for line in sample if not _ATTACHED.search(line)]
    attached, spaced = len(sample) - len(others), sum(1 for line in others if _SPACED.search(line))
    if 10 * max(attached, spaced) <= len(sample) or script_of(sample):
        return None
    return spaced > attached


def is_escaped(lines: Sequence[str]) -> bool:
    """For text whose stops cannot show that it went through Moses, such as segmented Chinese."""
    text = "\n".join(lines)
    more = (len(re.findall(a, text)) > len(re.findall(b, text)) for a, b in _ESCAPED.items())
    return any(more) and is_tokenized(lines) is None and unit_of(lines) == "word"


def rules_for(lines: Sequence[str], language: str | None) -> str:
    """Few languages have rules of their own, and their text gives them away."""
    if language in ("fr", "it", "ga"):
        return language
    text = "\n".join(lines).replace("&apos;", "'")
    if len(regex.findall(r"\p{Hangul}", text)) > len(lines):
        return "ko"
    return "fr" if len(re.findall(r"\w' \w", text)) > len(re.findall(r"\w '\w", text)) else "en"


def detokenize(line: str, language: str) -> str:
    """Only spaces change. `line` has no escapes left."""
    tokens, expected = _APOSTROPHE.sub("’", line).split(), list[str]()
    # sacremoses takes every other quote for an opening one, though a curly one shows which it is.
    for index, token in enumerate(tokens):
        if not _QUOTES.fullmatch(token) or (language == "fr" and token in "«»"):
            continue
        if token in _CLOSING and not (expected and token in expected[-1]):
            expected.append(_CLOSING[token])
            tokens[index] = token + _NO_SPACE
        else:
            expected = expected[:-1] if expected and token in expected[-1] else expected
            tokens[index] = _NO_SPACE + token
    text = _detokenizer(language).detokenize(tokens, unescape=False)
    return _WITHIN_A_WORD.sub("", re.sub(f" ?{_NO_SPACE} ?", "", text))


@functools.cache
def _detokenizer(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language)
