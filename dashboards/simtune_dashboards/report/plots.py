"""Figures for the page, in Plotly. It reads tags in any text, so names are escaped."""

import html
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import optuna
import plotly.graph_objects as go
from optuna import visualization
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from simtune_dashboards.report.figures import Figure, Line, wrapped

_DASHES = ("solid", "dash", "dot", "dashdot")
_MARKERS = (
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "triangle-down",
    "triangle-left",
    "triangle-right",
    "pentagon",
    "cross",
)
LAYOUT = {
    "template": "none",
    "margin": {"t": 30, "r": 10, "b": 50, "l": 55},
    "height": 360,
    "legend": {
        "orientation": "h",
        "yref": "container",
        "y": 0,
        "yanchor": "bottom",
        "maxheight": 10_000,
        "tracegroupgap": 0,
    },
    "xaxis_zeroline": False,
    "yaxis_zeroline": False,
    "xaxis_automargin": True,
    "yaxis_automargin": True,
}
_ACROSS = {"overlaying": "x", "visible": False, "range": [0, 1], "fixedrange": True}
"""The axis of the lines that run from edge to edge."""
_LETTERS = 36
"""So many fit beside a legend's sign on a phone."""
_FRONT = ("Beaten by another trial", "On the front")
_MOST_CONTOURS, _FEWEST_TRIALS = 3, 10


def _text(text: str) -> str:
    return html.escape(text, quote=False)


def in_rows(text: str, width: int = _LETTERS) -> str:
    return "<br>".join(map(_text, wrapped(text, width)))


def plot(figure: Figure) -> dict[str, Any]:
    drawn = go.Figure().update_layout(LAYOUT)
    if figure.x_label is None:
        names = [in_rows(line.name, _LETTERS // 2) for line in figure.lines]
        for place, line in enumerate(figure.lines):
            drawn.add_scatter(**_look(line), x=line.y, y=[place], error_x=_bars(line))
        rows = len(names) * (max(name.count("<br>") for name in names) + 2)
        ticks = {"tickvals": list(range(len(names))), "ticktext": names}
        drawn.update_yaxes(ticks, range=[len(names) - 0.5, -0.5])
        drawn.update_layout(xaxis_title=in_rows(figure.y_label), showlegend=False)
        drawn.update_layout(height=110 + 16 * rows)
    else:
        drawn.add_traces([trace for each in figure.sized_lines() for trace in _curve(*each)])
        rows = sum(len(wrapped(line.name, _LETTERS)) for line in figure.lines)
        drawn.update_layout(
            xaxis_title=in_rows(figure.x_label), yaxis_title=in_rows(figure.y_label)
        )
        drawn.update_layout(showlegend=True, height=300 + 20 * rows, xaxis2=_ACROSS)
        if names := [in_rows(name, _LETTERS // 2) for name in figure.ticks]:
            ticks = {"tickvals": list(range(len(names))), "ticktext": names}
            drawn.update_layout(xaxis=ticks | {"range": [-0.5, len(names) - 0.5]})
    return dict(drawn.to_plotly_json())


def _look(line: Line, size: float = 1) -> dict[str, Any]:
    name, style = in_rows(line.name), line.style
    return {
        "name": name,
        "legendgroup": name,
        "mode": "lines+markers" if line.joined else "markers",
        "line": {"color": style.colour, "dash": _DASHES[style.dash]},
        "marker": {
            "symbol": _MARKERS[style.marker % len(_MARKERS)] + "-open" * (not style.cited),
            "color": style.colour,
            "size": 9 * size,
            "line": {"width": 0 if style.cited else 1.5},
        },
    }


def _bars(line: Line) -> dict[str, Any]:
    down, up = line.bars
    return {"array": up, "arrayminus": down, "visible": bool(line.margins)}


def _curve(line: Line, size: float) -> Iterator[go.Scatter]:
    look, x, y, (low, high) = _look(line, size), line.x, line.y, line.band
    if x is None:
        x, y, low, high = [0, 1], 2 * y, 2 * low, 2 * high
        look |= {"xaxis": "x2", "mode": "lines", "hoverinfo": "y+name"}
    if (banded := len(x) > 1 and line.joined) and line.margins:
        band = {"x": x + x[::-1], "y": high + low[::-1], "fill": "toself"}
        quiet = {"mode": "none", "showlegend": False, "hoverinfo": "skip", "opacity": 0.13}
        yield go.Scatter(look | band | quiet, fillcolor=line.style.colour)
    yield go.Scatter(look, x=x, y=y, error_y=None if banded else _bars(line))


def too_few_trials(study: optuna.Study) -> str:
    """Why the study says nothing on what each setting does, if that is so."""
    done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    needed = max(_FEWEST_TRIALS, 2 * max((len(trial.params) for trial in done), default=0))
    return (len(done) < needed) * (
        f"Importances and contours need {needed} finished trials, and this search has {len(done)}. "
        "With fewer they would show only noise."
    )


def study_plots(
    study: optuna.Study, objectives: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Optuna's own, on the first objective. `objectives` gives labels by name."""
    done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    if not done:
        return
    label, several = _text(next(iter(objectives.values()))), len(objectives) > 1

    def first(trial: FrozenTrial) -> float:
        return float(trial.values[0])

    target: dict[str, Any] = {"target": first if several else None, "target_name": label}
    varied = [name for name in done[0].params if len({repr(t.params[name]) for t in done}) > 1]
    ranges = [name for name in varied if isinstance(done[0].distributions[name], FloatDistribution)]
    enough = not too_few_trials(study)
    with warnings.catch_warnings(action="ignore"):
        history = visualization.plot_optimization_history(study, **target)
        history.update_xaxes(dtick=1 + len(study.get_trials(deepcopy=False)) // 10)
        drawn = {"History": _starred(history, done, lambda t: (t.number, first(t)))}
        if len(objectives) in (2, 3):
            names = [_text(name) for name in objectives.values()]
            front = visualization.plot_pareto_front(study, target_names=names)
            front.update_traces(marker={"colorscale": None, "colorbar": None, "showscale": False})
            for trace, name, colour in zip(front.data, _FRONT, ("#999", "#0072b2"), strict=False):
                trace.update(name=name, marker_color=colour, showlegend=True)
            drawn["Pareto front"] = _starred(front, done, lambda trial: trial.values)
        if enough and varied and len(set(map(first, done))) > 1:
            drawn["Importance"] = visualization.plot_param_importances(
                study, params=varied, **target
            )
        pairs = itertools.combinations(ranges if enough else (), 2)
        for pair in itertools.islice(pairs, _MOST_CONTOURS):
            drawn[" and ".join(pair)] = visualization.plot_contour(study, list(pair), **target)
        for name in ranges if len(ranges) == 1 else ():
            drawn[name] = visualization.plot_slice(study, [name], **target)
    for title, figure in drawn.items():
        yield title, figure.update_layout(LAYOUT, title=None, width=None).to_plotly_json()


def _starred(
    figure: go.Figure, done: Sequence[FrozenTrial], place: Callable[[FrozenTrial], Sequence[float]]
) -> go.Figure:
    """With the winner, which need not be the best on any one objective."""
    for point in (place(trial) for trial in done if trial.user_attrs["winner"]):
        kind, symbol = ("scatter", "star") if len(point) == 2 else ("scatter3d", "diamond")
        marker = {"symbol": symbol, "size": 16, "color": "#d55e00"}
        at = {axis: [value] for axis, value in zip("xyz", point, strict=False)}
        figure.add_trace({"type": kind, "name": "Winner", "mode": "markers", "marker": marker} | at)
    return figure
