"""Read an input that is still being written, and wait for no more of it than is needed."""

import codecs
import collections
import functools
import io
import itertools
from collections.abc import Iterator

from simtune.recipe import InputError
from simtune_trainables.data.files import MOST_LINE_BYTES
from simtune_trainables.data.text import decode_lines
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.units import is_whole_character
from simtune_trainables.decoding.text_stream import source_words
from simtune_trainables.limits import MOST_CHARACTERS


def _chunks(file: io.BufferedIOBase) -> Iterator[list[bytes]]:
    """All that has come since the last call, cut after each line feed."""
    chunks = iter(functools.partial(file.read1, MOST_LINE_BYTES), b"")
    return (io.BytesIO(chunk).readlines() for chunk in chunks)


def _whole_lines(file: io.BufferedIOBase) -> Iterator[list[bytes]]:
    begun = b""
    for first, *others in _chunks(file):
        lines = [begun + first, *others]
        is_open = not lines[-1].endswith(b"\n") and len(lines[-1]) <= MOST_LINE_BYTES
        begun = lines.pop() if is_open else b""
        yield lines
    yield [begun] if begun else []


def line_groups(file: io.BufferedIOBase, name: str) -> Iterator[list[str]]:
    """A file's lines all at once, and a pipe's as they come. Those before a bad line are given."""
    batches = _whole_lines(file)
    is_file = file.seekable() and not file.isatty()
    waiting: collections.deque[bytes] = collections.deque()
    decoded = decode_lines(iter(waiting.popleft, None), name)
    for batch in [itertools.chain.from_iterable(batches)] if is_file else batches:
        group = []
        try:
            for line in batch:
                waiting.append(line)
                group.append(next(decoded))
        except InputError:
            yield group
            raise
        yield group


def arriving_words(
    file: io.BufferedIOBase, name: str, tokenizer: Tokenizer
) -> Iterator[tuple[list[str], bool]]:
    """The words that are now complete, and whether their line ends with them."""
    decoder, begun, number, is_open = codecs.getincrementaldecoder("utf-8-sig")(), "", 1, False
    for part in itertools.chain(itertools.chain.from_iterable(_chunks(file)), [b""]):
        try:
            text = begun + decoder.decode(part, final=not part)
        except UnicodeDecodeError:
            text = "\0"
        ends = part.endswith(b"\n") or (is_open and not part)
        if problem := _problem(text, ends):
            yield from [([], True)] * is_open
            raise InputError(f"{name}:{number}: {problem}")
        words, begun = source_words(text, tokenizer), ""
        if words and not ends and _may_go_on(words[-1], text[-1], tokenizer):
            begun = words.pop() + " " * text[-1].isspace()
        number, is_open = number + ends, not ends
        yield words, ends


def _problem(text: str, ends: bool) -> str | None:
    if "\0" in text:
        return "not UTF-8 text; send it as UTF-8"
    if "\r" in text.strip() and not ends:
        return "the lines end in carriage returns alone; convert them with `tr '\\r' '\\n'`"
    return None


def _may_go_on(word: str, latest: str, tokenizer: Tokenizer) -> bool:
    if len(word) > MOST_CHARACTERS:
        return False
    if tokenizer.marker:
        return word.endswith(tokenizer.marker) or not latest.isspace()
    return not (latest.isspace() or (tokenizer.units[0] != "word" and is_whole_character(word)))
