"""Tell from a word alone whether it ends its sentence. A stream cannot wait for the next one."""

import regex

from simtune_trainables.data.languages import language_code

_CLOSING = r"\p{Sentence_Terminal}\p{Pe}\p{Pf}"
# German closes a quotation with the marks that open an English one.
_FINAL = regex.compile(rf"(.*?)(\p{{Sentence_Terminal}}++)[{_CLOSING}\p{{Pi}}\"']*+")
_ONLY_CLOSING = regex.compile(rf"[{_CLOSING}]+")
_INITIALS = regex.compile(r"(?:\p{L}\.)+\p{L}")


class SentenceEnds:
    def __init__(self, language: str) -> None:
        from sacremoses.corpus import NonbreakingPrefixes

        # Moses marks those that are abbreviations only before a number, such as `No.`.
        listed = NonbreakingPrefixes().words(language_code(language) or language)
        self._abbreviations = {word for word in listed if "#" not in word}

    def is_last(self, word: str) -> bool:
        if not (found := _FINAL.fullmatch(word)):
            return False
        stem, mark = regex.sub(r"^\p{P}+", "", found[1]), found[2]
        if mark == ".":
            return not (stem in self._abbreviations or _INITIALS.fullmatch(stem))
        return ".." not in mark


def only_closes(word: str) -> bool:
    """Whether it is nothing but marks that no sentence begins with."""
    return _ONLY_CLOSING.fullmatch(word) is not None
