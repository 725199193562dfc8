"""The report's figures, tables and studies as files for a paper."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from simtune._shared import file_name
from simtune_dashboards import formats
from simtune_dashboards.naming import distinct_files
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.figures import COLOURS, Figure
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.studies import optuna_studies

_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^D"


def write_paper(content: Content, folder: Path) -> None:
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True)
    overrides, tables = "; ".join(content.overrides), content.tables()
    for stem, (_, table) in zip(distinct_files([name for name, _ in tables]), tables, strict=True):
        for suffix, text in (
            ("tex", formats.to_latex(table.noting(content.overrides))),
            ("md", formats.to_markdown(table.noting(content.overrides))),
            ("csv", formats.table_to_csv(table, overrides)),
        ):
            (folder / "tables" / f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    figures = [*content.figures, *content.analysis_figures]
    labels = (text for f in figures for text in (f.x_label or "", f.y_label))
    fonts = Fonts([*labels, *(line.name for figure in figures for line in figure.lines)])
    style: dict[Any, Any] = {
        "font.family": fonts.families,
        "font.size": 8,
        "text.parse_math": False,
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "svg.hashsalt": "simtune",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    stems = distinct_files([file_name(figure.name) for figure in figures])
    with matplotlib.rc_context(style):
        for stem, figure in zip(stems, figures, strict=True):
            canvas, title = _draw(figure, fonts), f"{figure.caption} {overrides}".strip()
            for suffix, undated in (("pdf", {"CreationDate": None}), ("svg", {"Date": None})):
                path = folder / "figures" / f"{stem}.{suffix}"
                canvas.savefig(path, bbox_inches="tight", metadata={"Title": title, **undated})
            path.with_suffix(".csv").write_text(_numbers(figure, overrides), encoding="utf-8")
    if any(record.trials for record in content.records):
        storage = JournalStorage(JournalFileBackend(str(folder / "optuna.log")))
        for record in content.records:
            optuna_studies(record, storage)


def _draw(figure: Figure, fonts: Fonts) -> Canvas:
    """As wide as one column of a two-column paper."""
    names = ["\n".join(map(fonts.legible, line.label)) for line in figure.lines]
    rows = len(names) * max(len(line.label) for line in figure.lines)
    canvas = Canvas(figsize=(3.3, 2.5 if figure.x_label is not None else 0.5 + 0.25 * rows))
    axes, handles = canvas.subplots(), []
    for place, line in enumerate(figure.lines):
        colour, dash = COLOURS[line.colour], line.dash % len(_DASHES)
        look: dict[str, Any] = {
            "color": colour,
            "marker": _MARKERS[dash],
            "markersize": 3,
            "linewidth": 1,
        }
        if figure.x_label is None:
            axes.errorbar(line.y, [place], xerr=line.margins, **look)
            continue
        handles += axes.plot(line.x, line.y, linestyle=_DASHES[dash], **look)
        if line.margins and len(line.x) > 1:
            axes.fill_between(line.x, *line.band, color=colour, alpha=0.13, linewidth=0)
        elif line.margins:
            axes.errorbar(line.x, line.y, yerr=line.margins, **look)
    if figure.x_label is None:
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=fonts.legible(figure.y_label), ylim=(len(names) - 0.5, -0.5))
    else:
        axes.set(xlabel=fonts.legible(figure.x_label), ylabel=fonts.legible(figure.y_label))
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
        axes.legend(handles, names, frameon=False, **below)
    axes.grid(alpha=0.25, linewidth=0.5)
    return canvas


def _numbers(figure: Figure, overrides: str) -> str:
    return formats.to_csv(
        [
            {
                "line": line.name,
                "x": x if figure.x_label is not None else None,
                "y": y,
                "margin": line.margins and line.margins[index],
            }
            | ({"overrides": overrides} if overrides else {})
            for line in figure.lines
            for index, (x, y) in enumerate(zip(line.x, line.y, strict=True))
        ]
    )
