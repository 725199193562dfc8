"""Translate words as they arrive, through any number of sentences."""

import os
import re
from collections.abc import Mapping
from typing import Any

from simtune.recipe import InputError
from simtune.stored import Home
from simtune_trainables.data.parallel import join_pieces
from simtune_trainables.data.text import normalise
from simtune_trainables.data.tokenizer import Tokenizer
from simtune_trainables.data.units import split_units
from simtune_trainables.decoding.fit import length_problem
from simtune_trainables.decoding.live import Sentence, extended
from simtune_trainables.decoding.sentence_ends import SentenceEnds, only_closes
from simtune_trainables.decoding.threads import torch_threads
from simtune_trainables.models.folder import languages_of
from simtune_trainables.models.model import Model, open_named
from simtune_trainables.policies.settings import Latency


class StreamingTranslator:
    """A trained model at one latency. `model` is an exported folder, or an id in the store."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        latency: float | None = None,
        *,
        home: Home = None,
        device: str = "cpu",
        test_policy: str | Mapping[str, Any] | None = None,
        threads: int = 1,
    ) -> None:
        if threads < 1:
            raise InputError(f"threads is {threads}; give 1 or more")
        with torch_threads(threads):
            self.model = open_named(model, home, test_policy, device)
        self._latency, self._threads = self.model.latency(latency), threads
        self._name, self._home = os.fspath(model), home

    def start(self) -> Sentence:
        return Sentence(self.model, self._latency, self._threads)

    def stream(self) -> "TextStream":
        languages = languages_of(self._name, self._home)
        return TextStream(self.model, self._latency, languages, self._threads)


def source_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """As a stream reads them. A word that the user has split keeps its pieces together."""
    if tokenizer.marker:
        return re.findall(rf"(?:\S*{re.escape(tokenizer.marker)} )*\S+", normalise(text))
    return split_units(normalise(text), tokenizer.units[0])


class TextStream:
    """Every word goes into a sentence that is still being translated. It keeps no earlier one."""

    def __init__(
        self, model: Model, latency: Latency, languages: list[str] | None, threads: int = 1
    ) -> None:
        self._model, self._latency, self._threads = model, latency, threads
        self._ends = SentenceEnds(languages[0] if languages else "en")
        self._sentence: Sentence | None = None
        self._source = ""
        """That of the latest sentence, until the caller says that it has ended."""

    def push(self, word: str, last: bool | None = None) -> list[str]:
        """Read source words, and return the output words that are now complete.

        `last` says whether the sentence ends here. Without it, the punctuation decides.
        """
        words = source_words(word, self._model.tokenizer)
        for each in words:
            if problem := length_problem(self._model, each):
                raise InputError(f"the word {each[:20]}… is too long, even alone: {problem}")
        ready = []
        for number, each in enumerate(words, 1):
            ready += self._read(each, False if last and number < len(words) else last)
        return ready + self.finish() if last else ready

    def finish(self) -> list[str]:
        """End the sentence, and return the rest of its translation. The stream can go on."""
        sentence, self._sentence, self._source = self._sentence, None, ""
        return sentence.finish() if sentence else []

    def _read(self, word: str, last: bool | None) -> list[str]:
        tokenizer, ready = self._model.tokenizer, []
        if self._sentence is None and self._source and only_closes(word):
            # It belongs to the sentence before. Given this alone, a model would invent one.
            return []
        if self._sentence is None or self._is_too_long(extended(self._source, word, tokenizer)):
            ready = self.finish()
        sentence = self._sentence or Sentence(self._model, self._latency, self._threads)
        if last is None:
            last = self._ends.is_last(join_pieces(word, tokenizer.marker))
        ready += sentence.push(word, last)
        self._source = extended(self._source, word, tokenizer)
        self._sentence = None if sentence.finished else sentence
        return ready

    def _is_too_long(self, source: str) -> bool:
        """The cap on an output is at least twice the longest that the model was trained on."""
        pieces, most = len(self._model.tokenizer.body(source, 0)), self._model.usage.caps.longest
        return 2 * pieces > most or length_problem(self._model, source) is not None
