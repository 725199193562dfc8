"""A figure for a paper, in Matplotlib. It is as wide as one column, however long its names are."""

from typing import Any

from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text

from simtune_dashboards.report.figures import Figure, Line, wrapped
from simtune_dashboards.report.fonts import Fonts

WIDTH, _HEIGHT, ROW = 3.3, 2.2, 0.16
"""In inches."""
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^Dv<>pP"
_TICK, _X_LABEL, _Y_LABEL = 20, 42, 32
"""How many letters fit in a row of each."""
_LEGENDS = ((3, 44), (2, 44), (1, 44), (1, 38), (1, 32), (1, 24))
"""Columns, and letters in a row."""


def draw(figure: Figure, fonts: Fonts) -> Canvas:
    canvas = Canvas(figsize=(WIDTH, _HEIGHT), layout="constrained")
    axes = canvas.subplots()
    axes.grid(alpha=0.25, linewidth=0.5)

    def text(words: str, letters: int) -> str:
        return in_rows(fonts.legible(words), letters)

    if figure.x_label is None:
        names = [text(line.name, _TICK) for line in figure.lines]
        for place, line in enumerate(figure.lines):
            axes.errorbar(line.y, [place], xerr=line.margins and line.bars, **_look(line))
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=text(figure.y_label, _TICK + 4), ylim=(len(names) - 0.5, -0.5))
        rows = len(names) * (max(name.count("\n") for name in names) + 1.5)
        canvas.set_figheight(0.6 + ROW * rows)
    else:
        names = [fonts.legible(line.name) for line in figure.lines]
        axes.set(xlabel=text(figure.x_label, _X_LABEL), ylabel=text(figure.y_label, _Y_LABEL))
        _add_legend(canvas, [_curve(axes, *each) for each in figure.sized_lines()], names)
        if figure.ticks:
            room = _X_LABEL // len(figure.ticks) - 1
            crowded = any(len(word) > room for name in figure.ticks for word in name.split())
            ticks = [text(name, _TICK if crowded else room) for name in figure.ticks]
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(range(len(ticks)), ticks, **(slant if crowded else {}))
            axes.set_xlim(-0.5, len(ticks) - 0.5)
            canvas.set_figheight(canvas.get_figheight() + 0.5 * crowded)
    return printable(canvas, fonts)


def printable(canvas: Canvas, fonts: Fonts) -> Canvas:
    for each in canvas.findobj(Text):
        if not fonts.can_embed(each.get_text()):
            each.set_path_effects([patheffects.Normal()])  # which draws its outlines
    return canvas


def _look(line: Line, size: float = 1) -> dict[str, Any]:
    return {
        "color": line.style.colour,
        "linewidth": 1,
        "linestyle": _DASHES[line.style.dash] if line.joined else "",
        "marker": _MARKERS[line.style.marker % len(_MARKERS)],
        "markersize": 4.5 * size,
        "markerfacecolor": line.style.colour if line.style.cited else "none",
        "markeredgewidth": 0.8,
    }


def _curve(axes: Axes, line: Line, size: float) -> Artist:
    look, (low, high) = _look(line, size), line.band
    band: dict[str, Any] = {"color": line.style.colour, "alpha": 0.13, "linewidth": 0}
    if line.x is None:
        look["marker"] = ""
        if line.margins:
            axes.axhspan(low[0], high[0], **band)
        return axes.axhline(line.y[0], **look)
    if line.margins and len(line.x) > 1 and line.joined:
        axes.fill_between(line.x, low, high, **band)
    elif line.margins:
        axes.errorbar(line.x, line.y, line.bars, fmt="none", color=line.style.colour, linewidth=1)
    return axes.plot(line.x, line.y, **look)[0]


def _add_legend(canvas: Canvas, handles: list[Artist], names: list[str]) -> None:
    """Below the axes, in the first shape that fits. The figure grows in height alone."""
    for columns, letters in _LEGENDS:
        rows = [in_rows(name, letters) for name in names]
        look: dict[str, Any] = {"frameon": False, "columnspacing": 1, "handletextpad": 0.5}
        legend = canvas.legend(handles, rows, loc="outside lower center", ncols=columns, **look)
        width, height = (pixels / canvas.dpi for pixels in legend.get_window_extent().size)
        if width <= WIDTH or (columns, letters) == _LEGENDS[-1]:
            canvas.set_figheight(_HEIGHT + height)
            return
        legend.remove()


def in_rows(text: str, letters: int) -> str:
    return "\n".join(wrapped(text, letters))
