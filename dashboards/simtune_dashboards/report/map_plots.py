"""Heat maps and figures of layers for the page, in Plotly."""

from typing import Any

import plotly.graph_objects as go

from simtune_dashboards.glossary import heading
from simtune_dashboards.report.figures import COLOURS
from simtune_dashboards.report.heat_maps import HeatMap
from simtune_dashboards.report.layers import LayerFigure
from simtune_dashboards.report.plots import LAYOUT, in_rows
from simtune_dashboards.report.squares import ink

_MOST_COLUMNS_WITH_NUMBERS = 10
_BARE = {"showgrid": False, "zeroline": False, "automargin": True, "fixedrange": True}


def plot_map(figure: HeatMap | LayerFigure) -> dict[str, Any]:
    drawn = go.Figure().update_layout(LAYOUT, showlegend=False)
    if isinstance(figure, HeatMap):
        _heat_map(drawn, figure)
    else:
        _layers(drawn, figure)
    return dict(drawn.to_plotly_json())


def _ticks(labels: list[str], letters: int) -> dict[str, Any]:
    return {"tickvals": list(range(len(labels))), "ticktext": [in_rows(t, letters) for t in labels]}


def _heat_map(drawn: go.Figure, figure: HeatMap) -> None:
    rows, columns = figure.rows, figure.columns
    hover = [[in_rows(" ".join(square.texts)) for square in row] for row in figure.squares]
    common = {"xgap": 3, "ygap": 3, "text": hover, "hoverinfo": "text", "hoverongaps": False}
    values = [[square.comparable for square in row] for row in figure.squares]
    blanks = [[0 if value is None else None for value in row] for row in values]
    drawn.add_heatmap(z=blanks, colorscale=["#f6f8fa"] * 2, showscale=False, **common)
    drawn.add_heatmap(
        z=values,
        zmin=figure.ends[0],
        zmax=figure.ends[1],
        colorscale="Viridis",
        reversescale=figure.metric.direction == "min",
        colorbar={
            "title": {"text": in_rows(heading(figure.metric)), "side": "top"},
            "orientation": "h",
            "thickness": 10,
            "outlinewidth": 0,
        },
        **common,
    )
    crowded = len(columns.values) > _MOST_COLUMNS_WITH_NUMBERS
    words, inks, spots = [], [], list(figure.each())
    for _, _, square in spots:
        value = square.comparable
        own = ["★" * square.winner] if crowded and value is not None else figure.text(square)
        words.append("<br>".join(map(in_rows, own)))
        inks.append(ink(square, None if value is None else figure.merit(value)))
    drawn.add_scatter(
        x=[c for _, c, _ in spots],
        y=[r for r, _, _ in spots],
        text=words,
        mode="text",
        textfont={"color": inks, "size": 10 if figure.narrow else 12},
        hoverinfo="skip",
    )
    across, down = _ticks(columns.values, 14), _ticks(rows.values, 14)
    drawn.update_xaxes(
        _BARE | across, title=in_rows(columns.key), range=[-0.5, len(columns.values) - 0.5]
    )
    drawn.update_yaxes(_BARE | down, title=in_rows(rows.key), range=[len(rows.values) - 0.5, -0.5])
    depth = max(1 + text.count("<br>") for text in down["ticktext"])
    drawn.update_layout(height=170 + max(130, len(rows.values) * max(44, 18 * depth)))


def _layers(drawn: go.Figure, figure: LayerFigure) -> None:
    widths, start = [max(3, len(layers)) for layers in figure.parts.values()], 0.0
    for count, (part, layers) in enumerate(figure.parts.items()):
        spots = [(n, r) for r in range(len(figure.rows)) for n in range(len(layers))]
        chosen = [(part, layers[n]) in figure.rows[r].chosen for n, r in spots]
        drawn.add_scatter(
            x=[n for n, _ in spots],
            y=[r for _, r in spots],
            xaxis=f"x{count + 2}",
            mode="markers",
            hoverinfo="skip",
            marker={
                "size": 9,
                "symbol": ["circle" if each else "circle-open" for each in chosen],
                "color": ["#000000" if each else "#bbbbbb" for each in chosen],
            },
        )
        end = start + 0.55 * widths[count] / sum(widths)
        own = {"domain": [start, end - 0.03], "range": [-0.7, max(1, len(layers)) - 0.3]}
        title = {"text": in_rows(part.replace(".", ". "), 10), "font": {"size": 12}}
        axis = _BARE | _ticks(layers, 10) | own | {"anchor": "y", "title": title}
        drawn.update_layout({f"xaxis{count + 2}": axis})
        start = end
    squares = [row.square for row in figure.rows]
    drawn.add_scatter(
        x=[square.comparable for square in squares],
        y=list(range(len(squares))),
        text=[square.texts[0] for square in squares],
        mode="markers+text",
        textposition="top center",
        cliponaxis=False,
        hoverinfo="x",
        marker={"size": 9, "color": COLOURS[0]},
    )
    for place, square in enumerate(squares):
        if square.comparable is None:
            words, font = in_rows(" ".join(square.texts)), {"color": ink(square)}
            drawn.add_annotation(
                x=0.5, xref="x domain", y=place, text=words, font=font, showarrow=False
            )
    names = _ticks([row.name for row in figure.rows], 18)
    depth = max(1 + text.count("<br>") for text in names["ticktext"])
    drawn.update_layout(
        xaxis={"domain": [start + 0.03, 0.97], "title": in_rows(heading(figure.metric), 20)},
        yaxis=_BARE | names | {"range": [len(squares) - 0.5, -0.8], "anchor": "x2"},
        height=130 + len(squares) * max(34, 16 * depth + 6),
    )
