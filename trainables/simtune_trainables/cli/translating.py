"""The two ways in which `simtune translate` goes from standard input to standard output."""

import io
import json
import sys
from collections.abc import Iterator
from typing import cast

from simtune.recipe import InputError
from simtune_trainables.cli.arriving import arriving_words, line_groups
from simtune_trainables.data.units import join_units
from simtune_trainables.decoding.fit import as_trained, length_problem
from simtune_trainables.decoding.live import extended
from simtune_trainables.decoding.text import translate
from simtune_trainables.decoding.text_stream import TextStream
from simtune_trainables.models.model import Model
from simtune_trainables.policies.settings import Latency

_NAME = "standard input"
_EVIDENCE = 100
"""The lines of a pipe, or the words of a live line, that are kept to tell the form of the text."""


def _input() -> io.BufferedIOBase:
    return cast(io.BufferedIOBase, sys.stdin.buffer)


def by_lines(model: Model, latency: Latency, beam: int, as_json: bool) -> Iterator[str]:
    """Yields what is wrong with each line that it leaves out."""
    earlier: list[str] = []
    done = 0
    for group in filter(None, line_groups(_input(), _NAME)):
        lines = as_trained(model, earlier + group)[len(earlier) :]
        for index, line in enumerate(lines):
            if problem := length_problem(model, line):
                lines[index] = ""
                yield f"{_NAME}:{done + index + 1}: left untranslated: {problem}"
        for each in translate(model, lines, latency, beam=beam):
            shown = {"text": each.text, "delays": each.delays, "capped": bool(each.capped)}
            print(json.dumps(shown, ensure_ascii=False) if as_json else each.text)
        sys.stdout.flush()
        earlier, done = (earlier + group)[-_EVIDENCE:], done + len(group)


def by_words(model: Model, stream: TextStream, as_json: bool) -> Iterator[str]:
    """Yields what is wrong with each word that it leaves out."""
    line, warned = _LiveLine(model, 1, as_json), False
    for words, ends in arriving_words(_input(), _NAME, model.tokenizer):
        for index, word in enumerate(words, 1):
            line.read(word)
            try:
                line.write(stream.push(word, last=(ends and index == len(words)) or None))
            except InputError as error:
                yield f"{_NAME}:{line.number}: left untranslated: {error}"
        if ends:
            line.write(stream.finish())
            line.end()
            if not warned and (warned := as_trained(model, [line.start]) != [line.start]):
                print(
                    f"warning: {_NAME}:{line.number} looks tokenised or split into pieces, which "
                    "--live cannot undo; send plain text, or leave --live out",
                    file=sys.stderr,
                )
            line = _LiveLine(model, line.number + 1, as_json)


class _LiveLine:
    def __init__(self, model: Model, number: int, as_json: bool) -> None:
        self._tokenizer, self._as_json, self.number = model.tokenizer, as_json, number
        self._words_read, self._latest, self.start = 0, "", ""

    def read(self, word: str) -> None:
        self._words_read += 1
        if self._words_read <= _EVIDENCE:
            self.start = extended(self.start, word, self._tokenizer)

    def write(self, words: list[str]) -> None:
        for word in words:
            if self._as_json:
                shown = {"line": self.number, "word": word, "delay": self._words_read}
                print(json.dumps(shown, ensure_ascii=False), flush=True)
            else:
                both = join_units(filter(None, [self._latest, word]), self._tokenizer.units[1])
                print(both.removeprefix(self._latest), end="", flush=True)
            self._latest = word

    def end(self) -> None:
        if not self._as_json:
            print(flush=True)
