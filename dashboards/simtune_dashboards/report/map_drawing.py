"""Heat maps and figures of layers for a paper, in Matplotlib. They grow in height alone."""

from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from simtune_dashboards.glossary import heading
from simtune_dashboards.report.drawing import ROW, WIDTH, in_rows, printable
from simtune_dashboards.report.figures import COLOURS
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.report.heat_maps import HeatMap
from simtune_dashboards.report.layers import LayerFigure
from simtune_dashboards.report.squares import Square, ink

_MOST_COLUMNS_WITH_NUMBERS = 8


def words_of(figure: HeatMap | LayerFigure) -> Iterator[str]:
    """All that a user may have named."""
    yield heading(figure.metric)
    if isinstance(figure, HeatMap):
        for axis in (figure.rows, figure.columns):
            yield from (axis.key, *axis.values)
        yield from (square.remark for _, _, square in figure.each())
    else:
        yield from (word for part, layers in figure.parts.items() for word in (part, *layers))
        yield from (word for row in figure.rows for word in (row.name, row.square.remark))


def numbers_of(figure: HeatMap | LayerFigure) -> list[dict[str, Any]]:
    """For its CSV file. `value` has only those that compare."""

    def fields(square: Square) -> dict[str, Any]:
        aside = square.value if square.comparable is None else None
        own = {"state": square.state, "value": square.comparable, "value_apart": aside}
        return own | {"latency": square.latency, "trial": square.trial}

    if isinstance(figure, HeatMap):
        rows, columns = figure.rows, figure.columns
        return [
            {"params": {rows.key: rows.values[r], columns.key: columns.values[c]}} | fields(square)
            for r, c, square in figure.each()
        ]
    return [
        {"system": row.name}
        | {p: " ".join(n for n in own if (p, n) in row.chosen) for p, own in figure.parts.items()}
        | fields(row.square)
        for row in figure.rows
    ]


def draw_map(figure: HeatMap | LayerFigure, fonts: Fonts) -> Canvas:
    canvas = Canvas(figsize=(WIDTH, 2), layout="constrained")
    if isinstance(figure, HeatMap):
        _heat_map(canvas, figure, fonts)
    else:
        _layers(canvas, figure, fonts)
    return printable(canvas, fonts)


def _heat_map(canvas: Canvas, figure: HeatMap, fonts: Fonts) -> None:
    axes, count = canvas.subplots(), len(figure.columns.values)
    colours = matplotlib.colormaps["viridis_r" if figure.metric.direction == "min" else "viridis"]
    scale = Normalize(*figure.ends)
    for r, c, square in figure.each():
        value = square.comparable
        fill = "white" if value is None else colours(scale(value))
        edge = "#bbbbbb" if value is None else "none"
        axes.add_patch(Rectangle((c - 0.48, r - 0.47), 0.96, 0.94, fc=fill, ec=edge, lw=0.5))
        words = figure.text(square)
        if value is not None and count > _MOST_COLUMNS_WITH_NUMBERS:
            words = ["★"] * square.winner
        small = figure.narrow if value is not None else not figure.narrow
        axes.text(
            c,
            r,
            "\n".join(in_rows(fonts.legible(word), 44 // count + 1) for word in words),
            ha="center",
            va="center",
            size=6 if small else 8,
            color=ink(square, None if value is None else figure.merit(value)),
            in_layout=False,
        )
    upright = max(map(len, figure.columns.values)) * count > 34 and figure.narrow
    across = [
        in_rows(fonts.legible(v), 14 if upright else 36 // count) for v in figure.columns.values
    ]
    down = [in_rows(fonts.legible(value), 12) for value in figure.rows.values]
    axes.set_xticks(range(count), across, rotation=90 * upright)
    axes.set_yticks(range(len(down)), down)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(len(down) - 0.5, -0.5))
    axes.set_xlabel(in_rows(fonts.legible(figure.columns.key), 36))
    axes.set_ylabel(in_rows(fonts.legible(figure.rows.key), 24))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    height = max(1.1, len(down) * ROW * max(1.3 if figure.narrow else 2.2, _depth(down)))
    canvas.set_figheight(height + 0.9 + (0.7 if upright else ROW * _depth(across)))
    key = canvas.colorbar(ScalarMappable(scale, colours), ax=axes, location="top", aspect=30)
    key.set_label(in_rows(fonts.legible(heading(figure.metric)), 40))
    key.ax.locator_params(nbins=5)
    key.outline.set_linewidth(0)


def _layers(canvas: Canvas, figure: LayerFigure, fonts: Fonts) -> None:
    names = [in_rows(fonts.legible(row.name), 15) for row in figure.rows]
    widths = [max(3, len(layers)) for layers in figure.parts.values()]
    *panels, scores = canvas.subplots(
        1, len(widths) + 1, sharey=True, width_ratios=[*widths, max(4, 0.7 * sum(widths))]
    )
    canvas.set_layout_engine("constrained", w_pad=0.02, wspace=0)
    for panel, (part, layers) in zip(panels, figure.parts.items(), strict=True):
        for place, row in enumerate(figure.rows):
            for index, layer in enumerate(layers):
                fill = "black" if (part, layer) in row.chosen else "white"
                edge = "black" if fill == "black" else "#bbbbbb"
                panel.plot(index, place, "o", ms=4, mfc=fill, mec=edge, mew=0.6)
        upright = 90 * any(len(layer) > 2 or len(layers) > 6 for layer in layers)
        shown = [in_rows(fonts.legible(layer), 10) for layer in layers]
        panel.set_xticks(range(len(layers)), shown, rotation=upright, size=7)
        panel.set_xlim(-0.7, max(1, len(layers)) - 0.3)
        panel.set_title(in_rows(fonts.legible(part).replace(".", ". "), 8), size=7)
        panel.spines[:].set_visible(False)
        panel.tick_params(length=0)
    panels[0].set_yticks(range(len(names)), names, size=7)
    _scores(scores, figure, fonts)
    rows = len(names) * (max(_depth(names), 1) * 0.75 + 0.4)
    canvas.set_figheight(0.8 + ROW * rows)


def _scores(axes: Axes, figure: LayerFigure, fonts: Fonts) -> None:
    beside = axes.secondary_yaxis("right")
    words = [fonts.legible(row.square.texts[0]) for row in figure.rows]
    beside.set_yticks(
        range(len(words)),
        [w if r.square.number else "" for w, r in zip(words, figure.rows, strict=True)],
        size=7,
    )
    beside.tick_params(length=0)
    beside.spines[:].set_visible(False)
    for place, row in enumerate(figure.rows):
        if (value := row.square.comparable) is not None:
            axes.plot(value, place, "o", ms=4, color=COLOURS[0])
        else:
            look: dict[str, Any] = {"ha": "center", "va": "center", "size": 6, "in_layout": False}
            remark, across = fonts.legible(row.square.texts[-1]), axes.get_yaxis_transform()
            axes.text(0.5, place, remark, color=ink(row.square), transform=across, **look)
    axes.set_ylim(len(words) - 0.5, -0.5)
    axes.margins(x=0.12)
    axes.set_xlabel(in_rows(fonts.legible(figure.metric.label), 16))
    axes.locator_params(axis="x", nbins=2)
    axes.grid(axis="x", alpha=0.25, linewidth=0.5)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelsize=7)
    axes.spines["left"].set_visible(False)


def _depth(labels: list[str]) -> int:
    return 1 + max(label.count("\n") for label in labels)
