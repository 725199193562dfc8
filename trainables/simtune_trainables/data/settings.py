"""The `data` section of a config."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simtune.recipe import Context, DataFile, InputError, SettingError, Settings, choose, suggest
from simtune_trainables.data.labels import read_own_labels
from simtune_trainables.data.named import LANGUAGES
from simtune_trainables.data.text import parallel_length

SplitName = Literal["train", "valid", "test"]


def as_list(given: Any) -> Any:
    """Let a single value stand for a list of one."""
    return given if isinstance(given, list | tuple) else [given]


class Split(Settings):
    """A user's files, or one split of a named corpus."""

    source: DataFile | None = None
    target: Annotated[tuple[DataFile, ...], BeforeValidator(as_list)] = ()
    """One file for each reference. A test set may say `[]`."""
    corpus: str | None = None
    split: SplitName | None = None
    labels: DataFile | None = None
    """For each source, whether some system hallucinated on it."""
    translation: DataFile | None = None
    """That system's output."""

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.translation and not self.labels:
            raise SettingError("translation", "this is the output that labels describe; add labels")
        if self.corpus is not None:
            _check_corpus(self.corpus)
            if self.source or self.target:
                raise SettingError("corpus", "give either corpus, or source and target")
        elif self.split is not None:
            raise SettingError("split", "only a named corpus has splits; add corpus or remove this")
        elif self.source is None or "target" not in self.model_fields_set:
            raise ValueError("give both files, as {source: FILE, target: FILE}")
        elif Context.of(info).read_files:
            try:
                length = parallel_length([self.source, *self.target])
                if self.labels:
                    read_own_labels(self.labels, self.translation, length)
            except InputError as error:
                raise ValueError(str(error)) from None
        return self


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


class Noise(Settings):
    """The share of the training pairs that gets each kind of noise."""

    unknown: float = Field(default=0, ge=0)
    """An unknown piece somewhere in the source, and an unrelated target."""
    misaligned: float = Field(default=0, ge=0)
    """An unrelated target."""
    canned: float = Field(default=0, ge=0)
    """One of three fixed targets."""
    looping: float = Field(default=0, ge=0)
    """The start of the target, and then a few of its pieces over and over."""
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unknown + self.misaligned + self.canned + self.looping > 1 + 1e-9:
            raise ValueError("the shares add up to more than 1; write 15% as 0.15")
        return self


class Data(Settings):
    source: str
    target: str
    corpus: str | None = None
    train: Split | None = None
    valid: Split | None = None
    test: dict[str, Split] | None = None
    subwords: SerializeAsAny[Settings] = SentencePiece()
    max_length: int = Field(default=200, ge=2)
    """Training pairs with more pieces on either side are dropped."""
    noise: Noise = Noise()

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
        if not any(isinstance(value, Mapping) for value in given.values()):
            return {"test": Split.model_validate(given, context=info.context)}
        for name in given:
            if name == "valid" or (name == "test" and len(given) > 1):
                raise SettingError(name, "results use this name for another row; rename the set")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.corpus is not None:
            _check_corpus(self.corpus)
        else:
            for name in ("train", "valid", "test"):
                if getattr(self, name) is None:
                    raise SettingError(name, "missing; give {source, target} files, or data.corpus")
        for name, split in (("train", self.training), ("valid", self.validation)):
            if not (split.corpus or split.target):
                raise SettingError(f"{name}.target", "only a test set can lack this; give a file")
        if self.training.corpus == "mlqe-pe":
            for split in (self.validation, *self.tests.values()):
                if (split.corpus, split.split) == ("mlqe-pe", self.training.split):
                    raise SettingError(
                        "train", f"mlqe-pe's {split.split} split is scored too; score another"
                    )
        if len(self.training.target) > 1:
            raise SettingError("train.target", "training takes one target file; give only one")
        for split in (self.training, self.validation, *self.tests.values()):
            if split.corpus and {self.source, self.target} != LANGUAGES[split.corpus]:
                wrong = "target" if self.source in LANGUAGES[split.corpus] else "source"
                pair = " and ".join(sorted(LANGUAGES[split.corpus]))
                raise SettingError(wrong, f"{split.corpus} has {pair}; use one on each side")
        return self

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

    def is_labelled(self, split: Split) -> bool:
        return split.labels is not None or (split.corpus, self.source) == ("mlqe-pe", "ro")

    def resolve(self, given: Split | None, role: SplitName) -> Split:
        """Fill in what a split leaves to `corpus` and to its role."""
        if given is None:
            return Split(corpus=self.corpus, split=role)
        return given.model_copy(update={"split": given.split or role}) if given.corpus else given


def _check_corpus(name: str) -> None:
    if name not in LANGUAGES:
        raise SettingError("corpus", f"unknown corpus; {suggest(name, LANGUAGES)}")
