"""The section `published`: other people's numbers, which the report shows beside a sweep's own.

Nothing here reaches a stage, so no table or citation can cause any work.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ConfigDict, field_validator

from simtune.errors import suggest
from simtune.metric import Metric
from simtune.names import check_names, normal_name
from simtune.settings import Context, SettingError, Settings
from simtune.store.records import PublishedRecord
from simtune.sweep.cells import Cell
from simtune.sweep.cited_table import cited_rows, read_table_text
from simtune.sweep.tree import Node
from simtune.sweep.validate import validate

_MEAN = "test"
_EXAMPLE = '{file: theirs.csv, citation: "AUTHORS (YEAR), Table N"}'


class _Written(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: str
    citation: str
    split: str | None = None
    beside: str | None = None

    @field_validator("citation")
    @classmethod
    def _check_citation(cls, given: str) -> str:
        if not (citation := " ".join(given.split())):
            raise ValueError("empty; say who published these numbers, and where")
        return citation

    @field_validator("split", "beside")
    @classmethod
    def _normalise(cls, name: str | None) -> str | None:
        return name and normal_name(name)


class Published:
    def __init__(
        self, section: Node, metrics: Mapping[str, Metric], folder: Path, sent: Mapping[str, str]
    ) -> None:
        """`sent` are the `texts` of a sweep that was packed on another machine."""
        self.records: dict[str, PublishedRecord] = {}
        self.texts: dict[str, str] = {}
        """Each table's, by its name and its path as the sweep gives them."""
        self.files: list[Path] = []
        """Those that were read on this machine."""
        self._nodes: dict[str, Node] = {}
        given = {name: node for name, node in section.value.items() if node.value is not None}
        for node in given.values():
            if not node.is_mapping:
                raise node.error(f"each table has a name; write published: {{NAME: {_EXAMPLE}}}")
        try:
            names = check_names(given)
        except SettingError as error:
            raise given[error.key].error(str(error)) from None
        for as_written, name in names.items():
            node = self._nodes[name] = given[as_written]
            written, place = validate(_Written, node, Context()), node.value["file"]
            key = f"{name}: {written.file}"
            path = (place.place.folder or folder) / os.path.expanduser(written.file)
            self.texts[key] = sent[key] if key in sent else self._read(path, place)
            rows = cited_rows(self.texts[key], Path(written.file) if key in sent else path, metrics)
            self.records[name] = PublishedRecord(rows=rows, **written.model_dump(exclude={"file"}))

    def _read(self, path: Path, place: Node) -> str:
        # Unlike Path's, this function takes a text that is no path for one that is not there.
        if not os.path.isfile(path):  # noqa: PTH113
            raise place.error(f"there is no file {path}; paths are relative to the sweep file")
        self.files.append(path)
        return read_table_text(path)

    def check(self, splits: Mapping[Cell, Sequence[str]]) -> None:
        """Numbers for one test set must not be drawn among those of another, or of a mean."""
        for name, table in self.records.items():
            node = self._nodes[name]
            cells = [c for c in splits if table.beside in (None, c.variant.name, c.name)]
            if not cells:
                known = dict.fromkeys(n for cell in splits for n in (cell.variant.name, cell.name))
                raise node.value["beside"].error(
                    f"there is no such variant or cell; {suggest(table.beside, known)}"
                )
            known = dict.fromkeys(split for cell in cells for split in splits[cell])
            tests = [split for split in known if split != "valid"]
            if table.split is None and len(tests) > 1:
                raise node.error(
                    "this sweep has several test sets, so say which these numbers are for; add "
                    f"split with one of {', '.join(tests)}, or with {_MEAN} for their mean"
                )
            # A single model for a user's own Tuner has no test set to check against.
            if tests and table.split not in (None, _MEAN, *known):
                raise node.value["split"].error(
                    f"there is no such test set; {suggest(table.split, known)}"
                )
