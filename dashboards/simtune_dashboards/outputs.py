"""Each system's outputs as a plain file, beside the sources and references that they belong to."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simtune._shared import file_name
from simtune.comparing.by_sentence import scored_rows, system_of
from simtune.comparing.sentences import Sentences
from simtune.stored import ModelRecord, RowRecord, SweepRecord
from simtune_dashboards.formats import to_csv
from simtune_dashboards.naming import distinct_files

INDEX = "systems.csv"


def write_outputs(
    folder: Path, record: SweepRecord, sentences: Sentences, split: str | None
) -> list[dict[str, Any]]:
    """Returns the rows of the index. Systems share a subfolder only if they share its text."""
    systems = list(scored_rows(record, split))
    texts = list(dict.fromkeys((row.split, sentences.text(row)) for _, row in systems))
    places = dict(zip(texts, distinct_files([file_name(name) for name, _ in texts]), strict=True))
    stems = (f"{places[row.split, sentences.text(row)]}/{_stem(m, row)}" for m, row in systems)
    index = []
    for (model, row), stem in zip(systems, distinct_files(list(stems)), strict=True):
        details = sentences.details(row)
        if "output" not in details:
            continue
        if not (place := (folder / stem).parent).exists():
            place.mkdir()
            _write_text(place, details)
        _write(folder / f"{stem}.txt", details["output"])
        if timed := any(details.get("delays", ())):
            _write(folder / f"{stem}.delays", (" ".join(map(str, d)) for d in details["delays"]))
        files = {"file": f"{stem}.txt", "delays": f"{stem}.delays" if timed else None}
        index.append(files | system_of(model, row) | {"overrides": record.overrides})
    (folder / INDEX).write_text(to_csv(index), encoding="utf-8")
    return index


def _stem(model: ModelRecord, row: RowRecord) -> str:
    latency = "" if row.latency is None else f".latency{row.latency}"
    return f"{file_name(model.cell, 160)}.seed{model.seed}{latency}"


def _write_text(place: Path, details: Mapping[str, list[Any]]) -> None:
    for name in ("source", "reference"):
        if name in details:
            _write(place / f"{name}.txt", details[name])
    further = itertools.zip_longest(*details.get("more_references", ()), fillvalue="")
    for number, lines in enumerate(further, 2):
        _write(place / f"reference{number}.txt", lines)


def _write(path: Path, lines: Iterable[str]) -> None:
    """A line break inside a sentence would shift all that follow."""
    text = "".join(f"{' '.join(line.splitlines())}\n" for line in lines)
    path.write_text(text, encoding="utf-8", newline="\n")
