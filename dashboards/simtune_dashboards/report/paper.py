"""The report's figures, tables and studies as files for a paper."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure as Canvas
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from simtune_dashboards import formats
from simtune_dashboards.report.content import Content
from simtune_dashboards.report.figures import COLOURS, Figure
from simtune_dashboards.studies import optuna_studies

_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^D"
_CHINESE = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
)


def write_paper(content: Content, folder: Path) -> None:
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True)
    for name, table in content.tables().items():
        for suffix, write in (
            ("tex", formats.to_latex),
            ("md", formats.to_markdown),
            ("csv", formats.table_to_csv),
        ):
            (folder / "tables" / f"{name}.{suffix}").write_text(write(table), encoding="utf-8")
    installed = set(font_manager.get_font_names())
    style: dict[Any, Any] = {
        "font.family": ["DejaVu Sans", *(name for name in _CHINESE if name in installed)],
        "font.size": 8,
        "text.parse_math": False,
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "svg.hashsalt": "simtune",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("once", "Glyph")
        for figure in (*content.figures, *content.analysis_figures):
            canvas, path = _draw(figure), folder / "figures" / figure.name
            for suffix, undated in ((".pdf", {"CreationDate": None}), (".svg", {"Date": None})):
                canvas.savefig(path.with_suffix(suffix), bbox_inches="tight", metadata=undated)
            path.with_suffix(".csv").write_text(_numbers(figure), encoding="utf-8")
    if any(record.trials for record in content.records):
        storage = JournalStorage(JournalFileBackend(str(folder / "optuna.log")))
        for record in content.records:
            optuna_studies(record, storage)


def _draw(figure: Figure) -> Canvas:
    """As wide as one column of a two-column paper."""
    canvas = Canvas(
        figsize=(3.3, 2.5 if figure.x_label is not None else 0.5 + 0.25 * len(figure.lines))
    )
    axes, handles = canvas.subplots(), []
    names = [line.name for line in figure.lines]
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
            low, high = (
                [y + sign * m for y, m in zip(line.y, line.margins, strict=True)]
                for sign in (-1, 1)
            )
            axes.fill_between(line.x, low, high, color=colour, alpha=0.13, linewidth=0)
        elif line.margins:
            axes.errorbar(line.x, line.y, yerr=line.margins, **look)
    if figure.x_label is None:
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=figure.y_label, ylim=(len(names) - 0.5, -0.5))
    else:
        axes.set(xlabel=figure.x_label, ylabel=figure.y_label)
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
        axes.legend(handles, names, frameon=False, **below)
    axes.grid(alpha=0.25, linewidth=0.5)
    return canvas


def _numbers(figure: Figure) -> str:
    return formats.to_csv(
        [
            {
                "line": line.name,
                "x": x if figure.x_label is not None else None,
                "y": y,
                "margin": line.margins and line.margins[index],
            }
            for line in figure.lines
            for index, (x, y) in enumerate(zip(line.x, line.y, strict=True))
        ]
    )
