"""The `data` section of a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simtune._shared import Context, choose, suggest
from simtune.recipe import DataFile, InputError, SettingError, Settings
from simtune_trainables.data.combined import Reading, format_of
from simtune_trainables.data.files import content_suffix
from simtune_trainables.data.labels import read_own_labels
from simtune_trainables.data.named import LANGUAGES, tatoeba_file
from simtune_trainables.data.text import parallel_length

SplitName = Literal["train", "valid", "test"]
_OPTIONS = {
    "columns": ("tsv", "jsonl", "parquet"),
    "header": ("tsv",),
    "quoted": ("tsv",),
    "translators": ("xml",),
}


def as_list(given: Any) -> Any:
    """Let a single value stand for a list of one."""
    return given if isinstance(given, list | tuple) else [given]


class Split(Settings):
    """A user's files, or one split of a named corpus."""

    source: DataFile | None = None
    target: Annotated[tuple[DataFile, ...], BeforeValidator(as_list)] = ()
    """One file for each reference. A test set may say `[]`."""
    file: DataFile | None = None
    """All sides in one: TSV, JSON Lines, Parquet or WMT's XML."""
    columns: tuple[int | str, ...] | None = None
    """The source's, and then each reference's. By default those named after the languages."""
    header: bool | None = None
    quoted: bool | None = None
    translators: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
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
        self._check_options()
        if self.corpus is not None:
            _check_corpus(self.corpus)
            if self.source or self.target or self.file:
                raise SettingError("corpus", "give either corpus, or source and target, or file")
        elif self.split is not None:
            raise SettingError("split", "only a named corpus has splits; add corpus or remove this")
        elif self.file:
            if self.source or self.target:
                raise SettingError("file", "give either file, or source and target")
        elif self.source is None or "target" not in self.model_fields_set:
            raise ValueError("give both files, as {source: FILE, target: FILE}, or {file: FILE}")
        elif any(_holds_both_sides(path, self.source) for path in self.target):
            raise ValueError("this kind of file holds both sides; give it once, as {file: FILE}")
        elif Context.of(info).read_files:
            try:
                length = parallel_length([self.source, *self.target])
                if self.labels:
                    read_own_labels(self.labels, self.translation, length)
            except InputError as error:
                raise ValueError(str(error)) from None
        return self

    def _check_options(self) -> None:
        kind = format_of(self.file) if self.file else None
        for key, kinds in _OPTIONS.items():
            if getattr(self, key) not in (None, ()) and kind not in kinds:
                raise SettingError(
                    key, f"only a `file` in {' or '.join(kinds)} has this; remove it"
                )
        if self.file and content_suffix(self.file) in (".csv", ".xls", ".xlsx", ".ods", ".sgm"):
            raise SettingError(
                "file",
                "not a format that holds pairs here; save a table as TSV or JSON Lines, and give "
                "SGM files as source and target",
            )
        numbers = [column for column in self.columns or () if isinstance(column, int)]
        if numbers and (
            kind != "tsv" or min(numbers) < 1 or len(numbers) < len(self.columns or ())
        ):
            raise SettingError("columns", "give all as names, or for TSV all as numbers from 1")
        if self.columns is not None and len(set(self.columns)) < max(1, len(self.columns)):
            raise SettingError("columns", "give the source's and each reference's, once each")
        if self.header is False and not numbers:
            raise SettingError("header", "without a header, give columns as numbers from 1")

    def reading(self, languages: tuple[str, str]) -> Reading:
        assert self.file
        options = self.columns or (), self.header, self.quoted, self.translators
        return Reading(format_of(self.file), languages, *options)

    @property
    def has_references(self) -> bool:
        return bool(self.corpus or self.target or (self.file and len(self.columns or ()) != 1))


def _holds_both_sides(target: Path, source: Path) -> bool:
    tabular = content_suffix(target) in (".tsv", ".csv", ".xml") and target == source
    return tabular or any(format_of(path) in ("jsonl", "parquet") for path in (source, target))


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
    tokenized: Literal["keep", "undo"] | None = None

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
    def _check(self, info: ValidationInfo) -> Self:
        if self.corpus is not None:
            _check_corpus(self.corpus)
        else:
            for name in ("train", "valid", "test"):
                if getattr(self, name) is None:
                    raise SettingError(name, "missing; give {source, target} files, or data.corpus")
        for name, split in (("train", self.training), ("valid", self.validation)):
            if not split.has_references:
                raise SettingError(f"{name}.target", "only a test set can lack this; give a file")
        if self.training.corpus == "mlqe-pe":
            for split in (self.validation, *self.tests.values()):
                if (split.corpus, split.split) == ("mlqe-pe", self.training.split):
                    raise SettingError(
                        "train", f"mlqe-pe's {split.split} split is scored too; score another"
                    )
        if len(self.training.target) > 1 or len(self.training.columns or ()) > 2:
            raise SettingError("train.target", "training takes one target file; give only one")
        for split in (self.training, self.validation, *self.tests.values()):
            if split.corpus and {self.source, self.target} != LANGUAGES[split.corpus]:
                wrong = "target" if self.source in LANGUAGES[split.corpus] else "source"
                pair = " and ".join(sorted(LANGUAGES[split.corpus]))
                raise SettingError(wrong, f"{split.corpus} has {pair}; use one on each side")
        if Context.of(info).read_files:
            single = list(self.tests) == ["test"]
            tests = {"test" if single else f"test.{name}": s for name, s in self.tests.items()}
            for key, split in ({"train": self.training, "valid": self.validation} | tests).items():
                try:
                    self._read(split)
                except InputError as error:
                    raise SettingError(key, str(error)) from None
        return self

    def _read(self, split: Split) -> None:
        """What a split cannot check alone, since it does not know the languages."""
        if split.corpus == "tatoeba" and not tatoeba_file().is_file():
            raise InputError(
                "tatoeba is not downloaded for you; put its English and Mandarin pairs, as "
                "cmn.txt, in a folder named tatoeba, and set SIMTUNE_DATA to its parent"
            )
        if split.file:
            length = split.reading((self.source, self.target)).length(split.file)
            if split.labels:
                read_own_labels(split.labels, split.translation, length)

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
        """Fill in what a split leaves to `corpus` and to its role."""
        if given is None:
            return Split(corpus=self.corpus, split=role)
        return given.model_copy(update={"split": given.split or role}) if given.corpus else given


class ScoredData(Data):
    """For a recipe that trains no model."""


def _check_corpus(name: str) -> None:
    if name not in LANGUAGES:
        raise SettingError("corpus", f"unknown corpus; {suggest(name, LANGUAGES)}")
