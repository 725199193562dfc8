"""The marks and escapes that toolkits leave in a text: how to recognise and to undo each."""

import functools
import html
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from simtune_trainables.data.moses import detokenize, is_escaped, is_tokenized, rules_for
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


def _from_letters(match: Any) -> str:
    """Byte-level BPE writes each byte as a letter: a printable one as itself."""
    hidden = [*range(33), *range(127, 161), 173]
    codes = (code if code < 256 else hidden[code - 256] for code in map(ord, match[0]))
    return bytes(codes).decode(errors="replace")


def _upper(match: Any) -> str:
    return str(match[0]).upper()


_SENTENCEPIECE = [_rule("▁", " "), _rule(r"(?:<0x[0-9A-F]{2}>)+", _from_bytes)]
_CASE_MARKUP = [
    _rule(r"(?<=｟mrk_case_modifier_C｠ [￭▁]?)\p{Ll}", _upper),
    _rule(r"(?:｟mrk_begin_case_region_U｠|\G(?!^))[^｟\p{Ll}]*\K\p{Ll}", _upper),
    _rule(r"｟mrk_\w+｠ "),
]
_OPENNMT_ESCAPE = _rule("％(00[2-7][0-9A-F])", lambda match: chr(int(match[1], 16)))
_IN_BYTES = r"(?<!\S)Ġ|[Â-ß][¡-¿Ģ-Ń]|[à-ï][¡-¿Ģ-Ń]{2}"
_PIECES = {
    # A line without any mark was never split.
    "sentencepiece": [_rule(r"^[^▁]*$(*SKIP)(*FAIL)| "), *_SENTENCEPIECE],
    # A line's first word has no mark here.
    "spacer": [*_CASE_MARKUP, _rule(" "), *_SENTENCEPIECE],
    "joiner": [*_CASE_MARKUP, _rule(" ?￭ ?"), _OPENNMT_ESCAPE],
    "wordpiece": [_rule(r" ##(?=\S)")],
    "prefix": [_rule(r" @@(?=\S)")],
    "bytes": [_rule(" "), _rule("[Â-ô][¡-¿Ģ-Ń]+|[Ā-ġ]", _from_letters)],
}
_START = r"(?i:<(?:s|bos|sos|pad)>|\[CLS\])"
_END = r"(?i:<(?:/s|eos|pad|\|endoftext\||\|im_end\|)>|\[SEP\])"
_TAG = (
    r"(?<![^\s>])(?:__[a-z]{2,3}(?:_\w{2,4})?__|\[?[a-z]{2}_[A-Z]{2}\]?|[a-z]{3}_[A-Z][a-z]{3}"
    r"|<2[a-z]{2,3}>|>>[a-z]{3}(?:_\w+)?<<)(?![^\s<])"
)
_ENDED = regex.compile(rf"^{_START}|{_END}(?= ?{_TAG}$|$)")
_TAGGED = regex.compile(rf"(?<=^(?:(?:{_START}|{_END}) ?)*){_TAG}|(?<={_END} ?){_TAG}$")
_ZERO_WIDTH = _rule("\u200b")
_ESCAPE = "&(?:amp|lt|gt|apos|quot|#124|#91|#93|#39);"
_BRACKETS = dict(zip(("LRB", "RRB", "LSB", "RSB", "LCB", "RCB"), "()[]{}", strict=True))
_ESCAPES = [
    _rule(" @-@ ", "-"),
    _rule(_ESCAPE, lambda match: html.unescape(match[0])),
    _rule("-([LR][RSC]B)-", lambda match: _BRACKETS[match[1]]),
]
_MARKS: list[tuple[Any, str, Any]] = [
    (_ENDED, "ends", True),
    (_TAGGED, "tags", True),
    (regex.compile(r"(?<=[^\s@])@@(?= |$)"), "marker", "@@"),
    (regex.compile(r"(?<=\w )@(?=@\w)"), "pieces", "prefix"),
    (regex.compile(r"(?<=\w )#(?=#\w)"), "pieces", "wordpiece"),
    (regex.compile("￭"), "pieces", "joiner"),
    (regex.compile(f"{_ESCAPE}|(?<= )@-@(?= )|-[LR][RSC]B-"), "escapes", True),
]
"""What can be undone in a single line, and the field and value of `Form` that do so."""


@dataclass(frozen=True)
class Form:
    """How a file differs from plain text. The default is plain text."""

    ends: bool = False
    """Its lines begin or end with marks such as `</s>`."""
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
    escapes: bool = False
    """It has `&quot;` or `@-@`. Tokenised text needs no evidence of these."""
    tags: bool = False
    """Its lines begin with their language, as in `__en__`."""

    @staticmethod
    def of(
        lines: Sequence[str],
        language: str | None = None,
        marker: str | None = None,
        keep_tokens: bool = False,
        keep_tags: bool = True,
    ) -> "Form":
        """`marker` is one that the user has named, and so needs no evidence.

        A tag on a source can tell a model which language to write, so it stays unless asked.
        """
        sample = [line for line in spread(lines, len(lines), SAMPLE) if line]
        ends = _is_often(sum(1 for line in sample if _ENDED.search(line)), len(sample))
        tags = not keep_tags and sum(1 for s in sample if _TAGGED.search(s)) > 0.9 * len(sample)
        inner = list(map(Form(ends, tags=tags).plain, sample))
        form = replace(_split_form(inner, marker), ends=ends, tags=tags)
        joined = list(map(form.plain, sample))
        if sum(line.count("\u200b") for line in joined) > len(joined) and script_of(joined):
            return replace(form, zero_width=True)
        if keep_tokens or not is_tokenized(joined):
            return replace(form, escapes=not keep_tokens and is_escaped(joined))
        return replace(form, moses=rules_for(joined, language))

    def beside(self, line: str, context: str, keep_tokens: bool) -> "Form":
        """For one output. A mark that its own source and references lack is a toolkit's."""
        form = self
        for pattern, field, value in _MARKS:
            settled = getattr(form, field) or (keep_tokens and field == "escapes")
            if not settled and any(mark not in context for mark in pattern.findall(line)):
                form = replace(form, **{field: value})
        return form

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        edge = "|".join([_START, _END] * self.ends + [_TAG] * self.tags)
        return [
            *([_rule(f"^(?:(?:{edge}) ?)+|(?:(?:{edge}) ?)+$")] if edge else []),
            *([_rule(f"{regex.escape(self.marker)} ")] if self.marker else []),
            *(_PIECES[self.pieces] if self.pieces else []),
            *(_ESCAPES if self.moses or self.escapes else []),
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

    def tokens(self, line: str) -> tuple[str, ...]:
        """The same for the tokens that the line had before they were split into pieces."""
        joined = replace(self, moses=None, escapes=False).unmarked(line)
        return Form(moses=self.moses, escapes=self.escapes).surfaces(joined)


def _is_often(found: int, lines: int) -> bool:
    """Whether a mark is on more than a stray line."""
    return found > 0.005 * lines and (found >= 2 or 2 * found >= lines)


def _split_form(lines: Sequence[str], marker: str | None) -> Form:
    text = "\n".join(lines)

    def count(pattern: str) -> int:
        return sum(map(bool, map(re.compile(pattern).search, lines)))

    def marked(mark: str, pattern: str) -> bool:
        """A toolkit puts its mark in one kind of place, and often. Other text only holds it."""
        marks = len(re.findall(pattern, text))
        often = _is_often(count(pattern), len(lines)) or (marks >= 2 and len(lines) < 10)
        return often and 2 * marks > text.count(mark)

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
    # People write ## too, so it takes most lines, or many different pieces.
    hashed, pieces = count(r"\w ##\w"), set(re.findall(r"\w ##(\w+)", text))
    many = hashed >= max(3, len(lines) / 2) or len(pieces) >= (5 if is_tokenized(lines) else 20)
    if many and marked("##", r"\w ##(?=\w)"):
        return Form(pieces="wordpiece")
    # Maltese has the letter Ġ, but not at the start of so many words.
    if len(re.findall(_IN_BYTES, text)) > max(2, len(text.split()) / 4):
        return Form(pieces="bytes")
    return Form(marker=marker)
