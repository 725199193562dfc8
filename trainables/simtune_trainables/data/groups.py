"""A user's own groups of a test set's sentences, such as its domains."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from simtune._shared import GROUPS_KIND, Grouping, check_name, write_grouping
from simtune.recipe import DataFile, InputError, Progress, SettingError, Stage, Workspace
from simtune_trainables.data.files import raw_lines
from simtune_trainables.data.text import line_for_each
from simtune_trainables.stages import StageSpec

MOST_GROUPS = 100
LENGTH = "length"
"""The name of the groups that the analysis of this name makes."""


def _named(given: Any) -> Any:
    if isinstance(given, list | tuple):
        raise ValueError("give one file, or a name for each, as in {domain: FILE, speaker: FILE}")
    return given if isinstance(given, Mapping) else {} if given is None else {"group": given}


def _check_names(given: dict[str, Path]) -> dict[str, Path]:
    for name in given:
        if name == LENGTH:
            raise SettingError(name, "the analysis length has this name; choose another")
        if not re.fullmatch(r"\w{1,60}", name):
            raise SettingError(name, "choose a short name of letters, digits and _")
    return given


GroupFiles = Annotated[dict[str, DataFile], BeforeValidator(_named), AfterValidator(_check_names)]
"""By what they group the sentences by."""


def read_groups(path: Path, name: str, length: int) -> Grouping:
    """A line for each sentence. A blank one puts its sentence in no group."""
    for number, line in enumerate(raw_lines(path), 1):
        if "\t" in line.strip():
            raise InputError(
                f"{path}:{number}: this line has several columns; give a file with only each "
                "sentence's group, as `cut -f 1` makes it"
            )
    labels = line_for_each(path, length)
    groups = dict.fromkeys(filter(None, labels))
    if not 0 < len(groups) <= MOST_GROUPS:
        raise InputError(
            f"{path} names {len(groups):,} groups, and there may be 1 to {MOST_GROUPS}; write on "
            "each line the group of that sentence, such as its domain"
        )
    for group in groups:
        try:
            check_name(group)
        except ValueError as error:
            raise InputError(f"{path}:{labels.index(group) + 1}: {error}") from None
    title = name.replace("_", " ")
    return Grouping(name, title, tuple(groups), tuple(label or None for label in labels))


class OwnGroups(StageSpec):
    """No other stage reads the file or this result, so an edit to it costs nothing else."""

    kind, version, inputs = GROUPS_KIND, 1, ("groups",)
    name: str
    length: int

    def build(self, workspace: Workspace) -> Iterator[Progress]:
        grouping = read_groups(workspace.inputs["groups"], self.name, self.length)
        write_grouping(workspace.out, grouping)
        yield Progress()


def group_stages(files: Mapping[str, Path], length: int) -> list[Stage]:
    """To go with the scores of a test set's rows."""
    return [OwnGroups(name=name, length=length).stage(groups=path) for name, path in files.items()]
