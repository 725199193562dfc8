"""The marks and escapes that toolkits leave in a text: how to recognise and to undo each."""

import functools
import html
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from simtune_trainables.data.moses import detokenize, is_tokenized, rules_for
from simtune_trainables.data.text import normalise, spread
from simtune_trainables.data.units import Unit, script_of, unsegmented

__all__ = ["SAMPLE", "Form", "is_tokenized"]

SAMPLE = 2000
Rule = tuple[Any, Callable[[Any], str]]
"""A pattern and what takes its place, in a line whose every token is followed by a space."""


def _rule(pattern: str, replacement: str | Callable[[Any], str] = "") -> Rule:
    return regex.compile(pattern), replacement if callable(replacement) else lambda _: replacement


def _from_bytes(match: Any) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", match[0])).decode(errors="replace")


def _upper(match: Any) -> str:
    return str(match[0]).upper()


_SENTENCEPIECE = [_rule("▁", " "), _rule(r"(?:<0x[0-9A-F]{2}>)+", _from_bytes)]
_CASE_MARKUP = [
    _rule(r"(?<=｟mrk_case_modifier_C｠ [￭▁]?)\p{Ll}", _upper),
    _rule(r"(?:｟mrk_begin_case_region_U｠|\G(?!^))[^｟\p{Ll}]*\K\p{Ll}", _upper),
    _rule(r"｟mrk_\w+｠ "),
]
_OPENNMT_ESCAPE = _rule("％(00[2-7][0-9A-F])", lambda match: chr(int(match[1], 16)))
_PIECES = {
    # A line without any mark was never split.
    "sentencepiece": [_rule(r"^[^▁]*$(*SKIP)(*FAIL)| "), *_SENTENCEPIECE],
    # A line's first word has no mark here.
    "spacer": [*_CASE_MARKUP, _rule(" "), *_SENTENCEPIECE],
    "joiner": [*_CASE_MARKUP, _rule(" ?￭ ?"), _OPENNMT_ESCAPE],
    "wordpiece": [_rule(r" ##(?=\S)")],
}
_ENDS = _rule(r"^(?:(?:<s>|</s>|<pad>) ?)+|(?:(?:</s>|<pad>) ?)+$")
_ZERO_WIDTH = _rule("\u200b")
_MOSES = [
    _rule(" @-@ ", "-"),
    _rule("&(?:amp|lt|gt|apos|quot|#124|#91|#93);", lambda match: html.unescape(match[0])),
]


@dataclass(frozen=True)
class Form:
    """How a file differs from plain text. The default is plain text."""

    ends: bool = False
    """Its lines end in `</s>`."""
    marker: str | None = None
    """It ends each piece that its word goes on after, as subword-nmt's `@@` does."""
    pieces: str | None = None
    """Another way of marking pieces."""
    moses: str | None = None
    """It is tokenised, and this language's rules undo that."""
    zero_width: bool = False
    """It is in a script without spaces, and invisible ones part its words."""
    segmented: Unit | None = None
    """It has spaces that its script does without, and counts in this unit once they are gone."""

    @staticmethod
    def of(
        lines: Sequence[str],
        language: str | None = None,
        marker: str | None = None,
        keep_tokens: bool = False,
    ) -> "Form":
        """`marker` is one that the user has named, and so needs no evidence."""
        sample = [line for line in spread(lines, len(lines), SAMPLE) if line]
        ends = 2 * sum(line.endswith(("</s>", "<pad>")) for line in sample) > len(sample)
        form = replace(_split_form(list(map(Form(ends).plain, sample)), marker), ends=ends)
        joined = list(map(form.plain, sample))
        if sum(line.count("\u200b") for line in joined) > len(joined) and script_of(joined):
            return replace(form, zero_width=True)
        if keep_tokens or not is_tokenized(joined):
            return form
        return replace(form, moses=rules_for(joined, language))

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        return [
            *([_ENDS] if self.ends else []),
            *([_rule(f"{regex.escape(self.marker)} ")] if self.marker else []),
            *(_PIECES[self.pieces] if self.pieces else []),
            *(_MOSES if self.moses else []),
            *([_ZERO_WIDTH] if self.zero_width else []),
        ]

    def unmarked(self, line: str) -> str:
        """Plain text but for where its spaces are, which takes far longer to mend."""
        if not self._rules:
            return line
        line += " "
        for pattern, replacement in self._rules:
            line = pattern.sub(replacement, line)
        return normalise(line)

    def plain(self, line: str) -> str:
        line = self.unmarked(line)
        if self.moses:
            line = detokenize(line, self.moses)
        return unsegmented(line, self.segmented) if self.segmented else line

    def surfaces(self, line: str) -> tuple[str, ...]:
        """What each of a line's tokens adds to its plain text, without spaces."""
        parts = [f"{token} " for token in line.split()]
        for pattern, replacement in self._rules:
            text = "".join(parts)
            characters = list(text)
            for match in pattern.finditer(text):
                # What stands for several tokens is known only with the last of them.
                blank = [""] * (len(match[0]) - 1)
                characters[match.start() : match.end()] = [*blank, replacement(match)]
            ends = itertools.accumulate(map(len, parts), initial=0)
            parts = ["".join(characters[start:end]) for start, end in itertools.pairwise(ends)]
        return tuple("".join(part.split()) for part in parts)


def _split_form(lines: Sequence[str], marker: str | None) -> Form:
    def count(pattern: str) -> int:
        return sum(map(bool, map(re.compile(pattern).search, lines)))

    def marked(mark: str, pattern: str) -> bool:
        """A toolkit puts its mark in one kind of place, and often. Other text only holds it."""
        found = count(pattern)
        if not found:
            return False
        marks = sum(len(re.findall(pattern, line)) for line in lines)
        if 2 * marks <= sum(line.count(mark) for line in lines):
            return False
        share = found / len(lines)
        return share >= 0.5 or (marks >= 2 and share > 0.1) or (found >= 5 and share > 0.005)

    word_starts = count(r"(?:^| )▁(?![▁-█])")
    if 2 * word_starts > count(" |▁"):
        return Form(pieces="sentencepiece" if 2 * count("^▁") > word_starts else "spacer")
    # No language is written with OpenNMT's marks, so a single one tells.
    if count(r"｟mrk_\w+｠| ￭\S" if marker == "￭" else r"｟mrk_\w+｠| ￭\S|\S￭ "):
        return Form(pieces="joiner")
    if marker and count(rf"\S{re.escape(marker)} "):
        return Form(marker=marker)
    if marked("@@", r"[^\s@]@@ (?=\S)"):
        return Form(marker="@@")
    if marked("##", r"\w ##(?=\w)"):
        return Form(pieces="wordpiece")
    return Form(marker=marker)
