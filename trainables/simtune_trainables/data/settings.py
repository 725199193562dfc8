"""The `data` section of a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simtune._shared import Context, check_names, choose
from simtune.recipe import InputError, SettingError, Settings
from simtune_trainables.data.groups import read_groups
from simtune_trainables.data.inspection import Facts, Given, blaming, inspect
from simtune_trainables.data.labels import read_own_labels
from simtune_trainables.data.named import LANGUAGES, SIZES, tatoeba_file
from simtune_trainables.data.noise import Noise
from simtune_trainables.data.preparation import Wishes, text_settings
from simtune_trainables.data.splits import Split, SplitName, as_list, check_corpus
from simtune_trainables.stages import optional

__all__ = ["Data", "GivenPieces", "ScoredData", "SentencePiece", "Split", "as_list"]


class SentencePiece(Settings):
    type: Literal["sentencepiece"] = "sentencepiece"
    size: int = Field(default=32_000, ge=8)
    target_size: int | None = Field(default=None, ge=8)
    """With a vocabulary for each side, the target's size if it differs."""
    joint: bool = True
    algorithm: Literal["bpe", "unigram"] = "bpe"
    coverage: float = Field(default=1.0, ge=0.98, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.joint and self.target_size:
            raise SettingError("target_size", "a joint vocabulary has one size; set joint: false")
        return self


class GivenPieces(Settings):
    """The text is already split, and `marker` ends each piece that its word goes on after."""

    type: Literal["given"] = "given"
    marker: str = Field(default="@@", pattern=r"^\S+$")
    joint: bool = True


class Data(Settings):
    source: str
    target: str
    corpus: str | None = None
    train: Split | None = None
    valid: Split | None = None
    test: dict[str, Split] | None = None
    subwords: SerializeAsAny[SentencePiece | GivenPieces] = SentencePiece()
    max_length: int | None = Field(default=None, ge=2, le=5000)
    """Training pairs with more pieces on either side are dropped. Unset, only a few may be."""
    noise: Noise = Noise()
    tokenized: Literal["keep", "undo"] | None = None
    """Unset, tokenised text is made plain, but a model is not trained on it unasked."""
    overlap: Literal["drop", "keep"] | None = None
    """Unset, only a few of the sources that are scored may also be in another split."""
    limit: int | None = optional(ge=1)
    """How many of the training pairs to use."""

    trains: ClassVar[bool] = True
    _facts: Mapping[str, Facts] = PrivateAttr(default_factory=dict)

    @field_validator("subwords", mode="plain")
    @classmethod
    def _choose_subwords(cls, given: Any, info: ValidationInfo) -> Settings:
        kinds: dict[str, type[Settings]] = {"sentencepiece": SentencePiece, "given": GivenPieces}
        return choose(given, kinds, "sentencepiece", info)

    @field_validator("test", mode="before")
    @classmethod
    def _name_a_single_test_set(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        if _is_one_split(given):
            return {"test": Split.model_validate(given, context=info.context)}
        sets = {str(name): split for name, split in given.items()}
        for name, split in sets.items():
            if "." in name or (isinstance(split, Mapping) and not _is_one_split(split)):
                raise SettingError(
                    name, "a dot parts a key from those below it; name the test set without one"
                )
            if name == "valid" or (name == "test" and len(given) > 1):
                raise SettingError(name, "results use this name for another row; rename the set")
        return {normal: sets[name] for name, normal in check_names(sets).items()}

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.corpus is not None:
            check_corpus(self.corpus)
        else:
            for name in ("train", "valid", "test"):
                if getattr(self, name) is None:
                    raise SettingError(name, "missing; give {source, target} files, or data.corpus")
        for name, given in (("train", self.train), ("valid", self.valid)):
            if given and given.groups:
                raise SettingError(f"{name}.groups", "only a test set has groups; remove this")
        if self.training.limit:
            raise SettingError("train.limit", "this is for text that is scored; use data.limit")
        for key, split in self.splits.items():
            if split.changes and not self.trains:
                raise SettingError(
                    f"{key}.{split.changes[0]}",
                    "given outputs are for the text as it is; remove this",
                )
            if split.capitals and self.marker:
                raise SettingError(
                    f"{key}.capitals",
                    "your own pieces cannot be made anew; remove this or subwords",
                )
        for name, split in (("train", self.training), ("valid", self.validation)):
            if not split.has_references:
                raise SettingError(f"{name}.target", "only a test set can lack this; give a file")
        if len(self.training.target) > 1 or len(self.training.columns or ()) > 2:
            raise SettingError("train.target", "training takes one target file; give only one")
        if self.limit and self.training in (self.validation, *self.tests.values()):
            raise SettingError("limit", "the training text is scored too; give each split its own")
        for split in (self.training, self.validation, *self.tests.values()):
            if split.corpus and {self.source, self.target} != LANGUAGES[split.corpus]:
                wrong = "target" if self.source in LANGUAGES[split.corpus] else "source"
                pair = " and ".join(sorted(LANGUAGES[split.corpus]))
                raise SettingError(wrong, f"{split.corpus} has {pair}; use one on each side")
        if Context.of(info).read_files:
            self._read()
        return self

    def _read(self) -> None:
        """What a split cannot check alone, since it knows neither the languages nor the others."""
        given = []
        for key, split in self.splits.items():
            with blaming(key):
                if split.corpus == "tatoeba" and not tatoeba_file().is_file():
                    raise InputError(
                        "tatoeba is not downloaded for you; put its English and Mandarin pairs, "
                        "as cmn.txt, in a folder named tatoeba, and set SIMTUNE_DATA to its parent"
                    )
                length = SIZES.get(split.corpus or "", {}).get(split.split or "")
                given.append(Given(key, split.origin(self.languages), split.names, length))
        self._facts = inspect(tuple(given), self._wishes, self.trains, self.overlap)
        for key, split in self.splits.items():
            if split.labels:
                with blaming(key):
                    read_own_labels(split.labels, split.translation, self._facts[key].length)
        for test, split in self.tests.items():
            for name, path in self.groups(test).items():
                with blaming(f"{self._key_of(test)}.groups.{name}"):
                    read_groups(path, name, self.facts(split).length)

    @property
    def languages(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def _wishes(self) -> Wishes:
        return Wishes(self.languages, self.marker, self.tokenized)

    @property
    def splits(self) -> dict[str, Split]:
        """All of them, by their keys in this section."""
        tests = {self._key_of(name): split for name, split in self.tests.items()}
        return {"train": self.training, "valid": self.validation} | tests

    @staticmethod
    def _key_of(test: str) -> str:
        """Only a sweep's one test set can be named `test`."""
        return test if test == "test" else f"test.{test}"

    def groups(self, split: str) -> Mapping[str, Path]:
        """The files of groups that a split has, by the name of its rows."""
        return self.test[split].groups if self.test and split in self.test else {}

    def facts(self, split: Split) -> Facts:
        """What reading the split showed: nothing, if no file was to be opened."""
        if not self._facts:
            return Facts(0)
        for key, own in self.splits.items():
            if own == split:
                return self._facts[key]
        if split.corpus:
            return Facts(0)
        return Facts(0, settings=text_settings(split.origin(self.languages), self._wishes))

    def longest_sentence(self, split: Split) -> tuple[int, int, int]:
        """Its characters, line and side. All are 0 for a named corpus."""
        return self.facts(split).longest

    def summary(self) -> list[str]:
        """How much text there is, for `plan` to show."""
        return [
            f"{key}: {facts.length:,} {'pair' if key == 'train' else 'sentence'}"
            + "s" * (facts.length != 1)
            + f", {facts.references} references" * (facts.references != 1 and key != "train")
            + (f", of which {used:,} are used" if (used := self.subset(self.splits[key])) else "")
            for key, facts in self._facts.items()
        ]

    def subset(self, split: Split) -> int | None:
        """The split's limit, unless its text is known to have no more pairs than that."""
        limit = self.limit if split == self.training else split.limit
        return None if limit and 0 < self.facts(split).length <= limit else limit

    @property
    def training(self) -> Split:
        return self.resolve(self.train, "train")

    @property
    def validation(self) -> Split:
        return self.resolve(self.valid, "valid")

    @property
    def tests(self) -> dict[str, Split]:
        given: Mapping[str, Split | None] = self.test or {"test": None}
        return {name: self.resolve(split, "test") for name, split in given.items()}

    @property
    def marker(self) -> str | None:
        return self.subwords.marker if isinstance(self.subwords, GivenPieces) else None

    @property
    def keeps_tokens(self) -> bool:
        return self.tokenized == "keep"

    def is_labelled(self, split: Split) -> bool:
        return split.labels is not None or (split.corpus, self.source) == ("mlqe-pe", "ro")

    def resolve(self, given: Split | None, role: SplitName) -> Split:
        """Fill in what a split leaves to `corpus` and to its role.

        Its groups are left out: whether two splits are equal decides what a model is trained on.
        """
        if given is None:
            return Split(corpus=self.corpus, split=role)
        split = given.split or role if given.corpus else None
        return given.model_copy(update={"split": split, "groups": {}})


def _is_one_split(given: Mapping[str, Any]) -> bool:
    """And not several by name. `groups` is a split's only mapping, but may also name a split."""
    nested = {key for key, value in given.items() if isinstance(value, Mapping)}
    if list(given) == ["groups"] and nested:
        return {"source", "file", "corpus"}.isdisjoint(given["groups"])
    return nested <= {"groups"}


class ScoredData(Data):
    """For a recipe that trains no model, which overlap or another form of text could spoil."""

    trains: ClassVar[bool] = False
