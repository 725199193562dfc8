"""A figure for a paper, in Matplotlib. It is as wide as one column, however long its names are."""

from typing import Any

from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text
from rich.cells import cell_len

from simtune_dashboards.report.figures import Figure, Line, wrapped
from simtune_dashboards.report.fonts import Fonts

_WIDTH, _HEIGHT, _ROW = 3.3, 2.2, 0.16
"""In inches."""
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^Dv<>pP"
_LEGEND, _TICK, _Y_LABEL = 42, 20, 32
"""How many letters fit in a row of each."""


def draw(figure: Figure, fonts: Fonts) -> Canvas:
    canvas = Canvas(figsize=(_WIDTH, _HEIGHT), layout="constrained")
    axes = canvas.subplots()
    axes.grid(alpha=0.25, linewidth=0.5)

    def text(words: str, width: int) -> str:
        return "\n".join(wrapped(fonts.legible(words), width))

    if figure.x_label is None:
        names = [text(line.name, _TICK) for line in figure.lines]
        for place, line in enumerate(figure.lines):
            axes.errorbar(line.y, [place], xerr=line.margins and line.bars, **_look(line))
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=text(figure.y_label, _TICK + 4), ylim=(len(names) - 0.5, -0.5))
        rows = len(names) * (max(name.count("\n") for name in names) + 1.5)
        canvas.set_figheight(0.6 + _ROW * rows)
    else:
        names = [text(line.name, _LEGEND) for line in figure.lines]
        axes.set(xlabel=text(figure.x_label, _LEGEND), ylabel=text(figure.y_label, _Y_LABEL))
        _add_legend(canvas, [_curve(axes, line) for line in figure.lines], names)
    for each in canvas.findobj(Text):
        if not fonts.can_embed(each.get_text()):
            each.set_path_effects([patheffects.Normal()])  # which draws its outlines
    return canvas


def _look(line: Line) -> dict[str, Any]:
    return {
        "color": line.style.colour,
        "linewidth": 1,
        "marker": _MARKERS[line.style.marker % len(_MARKERS)],
        "markersize": 4.5,
        "markerfacecolor": "none",
        "markeredgewidth": 0.8,
    }


def _curve(axes: Axes, line: Line) -> Artist:
    look, (low, high) = _look(line) | {"linestyle": _DASHES[line.style.dash]}, line.band
    band: dict[str, Any] = {"color": line.style.colour, "alpha": 0.13, "linewidth": 0}
    if line.x is None:
        if line.margins:
            axes.axhspan(low[0], high[0], **band)
        return axes.axhline(line.y[0], **look | {"marker": ""})
    if line.margins and len(line.x) > 1:
        axes.fill_between(line.x, low, high, **band)
    elif line.margins:
        axes.errorbar(line.x, line.y, yerr=line.bars, color=line.style.colour, linewidth=1)
    return axes.plot(line.x, line.y, **look)[0]


def _add_legend(canvas: Canvas, handles: list[Artist], names: list[str]) -> None:
    """Below the axes, in as many columns as fit. The figure grows in height alone."""
    longest = max(cell_len(row) for name in names for row in name.split("\n"))
    for columns in range(max(1, min(3, len(names), 2 * _LEGEND // longest)), 0, -1):
        legend = canvas.legend(
            handles,
            names,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            columnspacing=1,
        )
        width, height = legend.get_window_extent().size / canvas.dpi
        if width <= _WIDTH or columns == 1:
            canvas.set_figheight(_HEIGHT + height)
            return
        legend.remove()
