"""One split of a corpus, as a config gives it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidationInfo, model_validator

from simtune._shared import Context, suggest
from simtune.recipe import DataFile, InputError, SettingError, Settings
from simtune_trainables.data.combined import Reading, format_of
from simtune_trainables.data.files import content_suffix
from simtune_trainables.data.groups import GroupFiles
from simtune_trainables.data.labels import read_own_labels
from simtune_trainables.data.named import LANGUAGES, mlqe_files, multi30k_file, tatoeba_file
from simtune_trainables.data.origin import Format, Origin, survey
from simtune_trainables.data.tabular import Header, Quoted
from simtune_trainables.stages import optional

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
    """All sides in one: TSV, JSON Lines, Parquet, TMX or WMT's XML."""
    columns: tuple[int | str, ...] | None = None
    """The source's, and then each reference's. By default those named after the languages."""
    header: Header = None
    quoted: Quoted = None
    translators: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    corpus: str | None = None
    split: SplitName | None = None
    labels: DataFile | None = None
    """For each source, whether some system hallucinated on it."""
    translation: DataFile | None = None
    """That system's output."""
    groups: GroupFiles = optional({})
    """For a test set: files that give each sentence's group, such as its domain."""
    limit: int | None = optional(ge=1)
    """For a validation or test set: how many of its sentences are scored."""
    capitals: float = optional(0.0, ge=0, le=1)
    """The share of the source's words that are put into capitals."""

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.translation and not self.labels:
            raise SettingError("translation", "this is the output that labels describe; add labels")
        if self.limit and self.groups:
            raise SettingError("limit", "groups describe the whole test set; remove one of the two")
        self._check_options()
        if self.corpus is not None:
            check_corpus(self.corpus)
            if self.source or self.target or self.file:
                raise SettingError("corpus", "give either corpus, or source and target, or file")
        elif self.split is not None:
            raise SettingError("split", "only a named corpus has splits; add corpus or remove this")
        elif self.file:
            if self.source or self.target:
                raise SettingError("file", "give either file, or source and target")
        elif self.model_fields_set == {"groups"}:
            raise ValueError("give the test set beside its groups, as its files or as its corpus")
        elif self.changes and self.model_fields_set <= {*self.changes}:
            raise ValueError(
                f"give the text beside `{self.changes[0]}`, as its files or its corpus"
            )
        elif self.source is None or "target" not in self.model_fields_set:
            raise ValueError("give both files, as {source: FILE, target: FILE}, or {file: FILE}")
        elif any(_holds_both_sides(path, self.source) for path in self.target):
            raise ValueError("this kind of file holds both sides; give it once, as {file: FILE}")
        elif Context.of(info).read_files:
            try:
                length = survey(Origin.of_files([self.source, *self.target])).length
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
        if self.header in (False, "absent") and not numbers:
            raise SettingError("header", "without a header, give columns as numbers from 1")

    def origin(self, languages: tuple[str, str]) -> Origin:
        source = languages[0]
        if self.file:
            options = self.columns or (), self.header, self.quoted, self.translators
            reading = Reading(format_of(self.file), languages, *options)
            return Origin(Format(reading=reading), {"file": self.file})
        if self.source:
            return Origin.of_files([self.source, *self.target])
        assert self.split
        if self.corpus == "multi30k":
            return Origin.of_files([multi30k_file(self.split, side) for side in languages])
        if self.corpus == "mlqe-pe":
            archives = zip(("assessments", "post_edits"), mlqe_files(self.split), strict=True)
            return Origin(Format.model_validate({"mlqe-pe": {"source": source}}), dict(archives))
        files = {"file": tatoeba_file()} if self.corpus == "tatoeba" else {}
        part = {"split": self.split, "source": source}
        return Origin(Format.model_validate({self.corpus: part}), files)

    @property
    def names(self) -> tuple[str, ...] | None:
        """What the user calls each side. None for a named corpus."""
        if self.source:
            return tuple(path.name for path in (self.source, *self.target))
        if self.file:
            named = self.columns and isinstance(self.columns[0], str)
            return tuple(map(str, self.columns or ())) if named else ("its source",)
        return None

    @property
    def changes(self) -> list[str]:
        """The keys by which a model gets another text than the given one."""
        return [key for key in ("limit", "capitals") if getattr(self, key)]

    @property
    def has_references(self) -> bool:
        return bool(self.corpus or self.target or (self.file and len(self.columns or ()) != 1))


def _holds_both_sides(target: Path, source: Path) -> bool:
    tabular = content_suffix(target) in (".tsv", ".csv", ".xml") and target == source
    return tabular or any(
        format_of(path) in ("jsonl", "parquet", "tmx") for path in (source, target)
    )


def check_corpus(name: str) -> None:
    if name not in LANGUAGES:
        raise SettingError("corpus", f"unknown corpus; {suggest(name, LANGUAGES)}")
