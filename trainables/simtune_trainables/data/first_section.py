"""The `data` section that `simtune init` makes of a user's files or a named corpus."""

import contextlib
import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simtune._shared import suggest, writing_folder
from simtune.recipe import InputError
from simtune_trainables.data.aside import set_aside
from simtune_trainables.data.languages import language_code
from simtune_trainables.data.named import LANGUAGES
from simtune_trainables.data.origin import Origin
from simtune_trainables.data.preparation import Wishes, texts_of
from simtune_trainables.data.settings import Data
from simtune_trainables.data.text import write_lines

Files = tuple[Path, Path]
_SPLITS = {"train": "training", "valid": "validation", "test": "testing"}


@dataclass(frozen=True)
class Section:
    keys: dict[str, Any]
    pairs: int
    alphabet: int
    """How many different characters the training text has, or 0 if it is yet to be downloaded."""
    notes: list[str]
    """What was decided for the user."""


def first_section(
    sweep: Path, given: Mapping[str, Files], corpus: str | None, languages: tuple[str, str] | None
) -> Section:
    """Pairs that are set aside go into a folder beside `sweep`, unless the data is refused."""
    if corpus is not None and corpus not in LANGUAGES:
        raise InputError(f"--corpus {corpus}: unknown corpus; {suggest(corpus, LANGUAGES)}")
    for name, files in given.items():
        for path in itertools.filterfalse(Path.is_file, files):
            raise InputError(f"--{name}: there is no regular file {path}; check that path")
    languages = languages or (_into_english(corpus) if corpus else _languages_of(given["train"]))
    keys = {"source": languages[0], "target": languages[1]} | ({"corpus": corpus} if corpus else {})
    choices, notes, aside = {"overlap": "drop"} if given else {}, [], {}
    if corpus is None:
        wishes = Wishes(languages, marker=None, tokenized=None)
        origins = {name: Origin.of_files(files) for name, files in given.items()}
        training = origins.pop("train")
        aside = set_aside(training, origins, wishes)
        if any(text.tokenized for text in texts_of(training, wishes)):
            choices["tokenized"] = "undo"
            notes.append("Your text is tokenised. The models will learn it as plain text.")
    folder, named, readable = Path(f"{sweep.with_suffix('')}-data"), dict(given), dict(given)
    with writing_folder(folder) if aside else contextlib.nullcontext(folder) as draft:
        for name, rows in aside.items():
            named[name], readable[name] = _files(folder, name), _files(draft, name)
            for side, path in enumerate(readable[name]):
                write_lines(path, (row[side] for row in rows))
            notes.append(f"Set {len(rows):,} pairs aside for {_SPLITS[name]}, in {folder}.")
        data = _checked(keys | _splits(readable, Path()) | choices)
    training = data.training.origin(languages)
    alphabet: set[str] = set()
    for row in training.rows() if training.is_local else ():
        alphabet.update(*row)
    section = keys | _splits(named, sweep.resolve().parent) | choices
    return Section(section, data.facts(data.training).length, len(alphabet), notes)


def _into_english(corpus: str) -> tuple[str, str]:
    return min(LANGUAGES[corpus] - {"en"}), "en"


def _languages_of(files: Files) -> tuple[str, str]:
    source, target = map(_language_of, files)
    if not source or not target or source == target:
        raise InputError(
            f"the names {files[0].name} and {files[1].name} do not show two languages; give them "
            "as in `--languages cs en`"
        )
    return source, target


def _language_of(file: Path) -> str | None:
    """By the last part of its name that can be one, as in `news.cs-en.cs.gz` or `czech.txt`."""
    for part in reversed(file.name.lower().removesuffix(".gz").removesuffix(".xz").split(".")):
        code = language_code(part) if part.isalpha() else None
        if code or re.fullmatch("[a-z]{2}", part):
            return code or part
    return None


def _files(folder: Path, split: str) -> Files:
    return folder / f"{split}.source", folder / f"{split}.target"


def _splits(splits: Mapping[str, Files], start: Path) -> dict[str, dict[str, str]]:
    """A relative path stays relative, so that the project can be moved."""

    def written(path: Path) -> str:
        whole = path.parent.resolve() / path.name
        return str(path) if path.is_absolute() else os.path.relpath(whole, start)

    sides = {name: map(written, splits[name]) for name in _SPLITS if name in splits}
    return {name: dict(zip(("source", "target"), own, strict=True)) for name, own in sides.items()}


def _checked(section: Mapping[str, Any]) -> Data:
    try:
        return Data.model_validate(section)
    except ValidationError as error:
        fault = error.errors()[0]
    cause = fault.get("ctx", {}).get("error", fault["msg"])
    key = fault["loc"][0] if fault["loc"] else getattr(cause, "key", "")
    raise InputError(f"--{key}: {cause}" if key in _SPLITS else str(cause))
