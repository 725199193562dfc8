"""BLEU's tokenisers: which there are, what each needs, and which suits a text."""

from collections.abc import Sequence

from pydantic import ValidationInfo, field_validator

from simtune._shared import Context, suggest
from simtune.recipe import Settings
from simtune_trainables.data.languages import language_code
from simtune_trainables.data.units import script_of
from simtune_trainables.plugins import need_extra
from simtune_trainables.stages import Fields

TOKENIZERS = (
    *("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab"),
    *("spm", "flores101", "flores200", "spBLEU-1K", "moses"),
)
_EXTRAS = {"ja-mecab": "ja", "ko-mecab": "ko"}


def check_tokenizer(name: str, installed: bool, error: type[Exception] = ValueError) -> str:
    """With `installed`, it also has to work on this machine."""
    if name not in TOKENIZERS:
        raise error(f"{name} is not a tokeniser; {suggest(name, TOKENIZERS)}")
    if installed and name in _EXTRAS:
        need_extra(_EXTRAS[name], error)
    return name


def tokenizer_for(references: Sequence[str]) -> str:
    """By script, whether or not it is segmented. `zh` would leave kana and Thai in long runs."""
    script = script_of(references)
    return "13a" if script is None else "zh" if script == "Han" else "char"


class Bleu(Settings):
    lowercase: bool = False
    tokenize: str | None = None
    """By default it follows the script of the references."""

    @field_validator("tokenize")
    @classmethod
    def _check(cls, given: str | None, info: ValidationInfo) -> str | None:
        return None if given is None else check_tokenizer(given, Context.of(info).read_files)


class BleuIn(Fields):
    """BLEU's options for a text in some language."""

    lowercase: bool
    tokenize: str | None
    language: str

    def bleu_options(self, references: Sequence[str]) -> tuple[bool, str]:
        """Whether to lower-case, and the tokeniser. Moses's is named with its language."""
        name = self.tokenize or tokenizer_for(references)
        language = language_code(self.language) or self.language
        return self.lowercase, f"moses-{language}" if name == "moses" else name
