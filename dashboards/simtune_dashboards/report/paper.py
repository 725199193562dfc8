"""The report's figures, tables and studies as files for a paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from simtune._shared import file_name
from simtune_dashboards import formats
from simtune_dashboards.naming import distinct_files
from simtune_dashboards.report import index
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.figures import Figure
from simtune_dashboards.report.map_drawing import numbers_of
from simtune_dashboards.report.maps import Map
from simtune_dashboards.report.pictures import Pictures
from simtune_dashboards.studies import optuna_studies

T = TypeVar("T")


def write_paper(content: Content, folder: Path) -> None:
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True)
    overrides, tables = "; ".join(content.overrides), _by_stem(content.tables())
    for stem, table in tables.items():
        for suffix, text in (
            ("tex", formats.to_latex(table.noting(content.overrides))),
            ("md", formats.to_markdown(table.noting(content.overrides))),
            ("csv", formats.table_to_csv(table, overrides)),
        ):
            (folder / "tables" / f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    figures = _by_stem([(file_name(figure.name), figure) for figure in content.all_figures()])
    pictures = Pictures(content.all_figures())
    for stem, figure in figures.items():
        title = f"{figure.caption} {overrides}".strip()
        for suffix, picture in pictures.files(figure, title, "pdf", "svg").items():
            (folder / "figures" / f"{stem}.{suffix}").write_bytes(picture)
        numbers = _numbers(figure, overrides)
        (folder / "figures" / f"{stem}.csv").write_text(numbers, encoding="utf-8")
    (folder / index.FILE).write_text(index.index_page(content, figures, tables), encoding="utf-8")
    if any(record.trials for record in content.records):
        storage = JournalStorage(JournalFileBackend(str(folder / "optuna.log")))
        for record in content.records:
            optuna_studies(record, storage)


def _by_stem(named: Sequence[tuple[str, T]]) -> dict[str, T]:
    stems = distinct_files([name for name, _ in named])
    return {stem: each for stem, (_, each) in zip(stems, named, strict=True)}


def _numbers(figure: Figure | Map, overrides: str) -> str:
    rows = _points(figure) if isinstance(figure, Figure) else numbers_of(figure)
    return formats.to_csv([row | ({"overrides": overrides} if overrides else {}) for row in rows])


def _points(figure: Figure) -> list[dict[str, Any]]:
    return [
        {
            "line": line.name,
            "x": line.x and figure.place(line.x[place]),
            "y": y,
            "margin": line.margins and line.margins[place],
        }
        for line in figure.lines
        for place, y in enumerate(line.y)
    ]
