"""BLEU's tokenisers: which there are, what each needs, and which suits a text."""

from collections.abc import Mapping, Sequence
from typing import Any

from simtune._shared import suggest
from simtune_trainables.data.languages import language_code
from simtune_trainables.data.units import script_of

TOKENIZERS = (
    *("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab"),
    *("spm", "flores101", "flores200", "spBLEU-1K", "moses"),
)
EXTRAS = {"ja-mecab": ("MeCab", "ja"), "ko-mecab": ("mecab_ko", "ko")}
"""The module that a tokeniser needs, and the extra that installs it."""


def check_tokenizer(name: str, installed: bool, error: type[Exception] = ValueError) -> str:
    """With `installed`, it also has to work on this machine."""
    from simtune_trainables.models.reference import need_extra

    if name not in TOKENIZERS:
        raise error(f"{name} is not a tokeniser; {suggest(name, TOKENIZERS)}")
    if installed and name in EXTRAS:
        need_extra(*EXTRAS[name], error)
    return name


def tokenizer_for(references: Sequence[str]) -> str:
    """By script, whether or not it is segmented. `zh` would leave kana and Thai in long runs."""
    script = script_of(references)
    return "13a" if script is None else "zh" if script == "Han" else "char"


def tokenizer_of(settings: Mapping[str, Any], references: Sequence[str]) -> str:
    """That of settings with `tokenize` and `language`. Moses's is named with its language."""
    name = settings["tokenize"] or tokenizer_for(references)
    language = language_code(settings["language"]) or settings["language"]
    return f"moses-{language}" if name == "moses" else name
