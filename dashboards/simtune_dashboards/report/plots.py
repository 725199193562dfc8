"""Figures for the page, in Plotly. It reads tags in any text, so names are escaped."""

import html
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import optuna
import plotly.graph_objects as go
from optuna import visualization
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from simtune_dashboards.report.figures import COLOURS, Figure

_DASHES = ("solid", "dash", "dot", "dashdot")
_LAYOUT = {
    "template": "none",
    "margin": {"t": 40, "r": 20},
    "height": 400,
    "xaxis_automargin": True,
    "yaxis_automargin": True,
}
_MOST_CONTOURS = 3


def _text(text: str) -> str:
    return html.escape(text, quote=False)


def plot(figure: Figure) -> dict[str, Any]:
    traces: list[dict[str, Any]] = []
    for line in figure.lines:
        name, colour = "<br>".join(map(_text, line.label)), COLOURS[line.colour]
        trace: dict[str, Any] = {
            "name": name,
            "legendgroup": name,
            "x": line.x,
            "y": line.y,
            "mode": "lines+markers",
        }
        trace["line"] = {"color": colour, "dash": _DASHES[line.dash % len(_DASHES)]}
        if line.margins and len(line.x) > 1:
            low, high = line.band
            band = {"x": line.x + line.x[::-1], "y": high + low[::-1], "fill": "toself"}
            quiet = {"mode": "none", "showlegend": False, "hoverinfo": "skip", "opacity": 0.13}
            traces.append(band | quiet | {"fillcolor": colour, "legendgroup": name})
        elif figure.x_label is None:
            trace |= {
                "x": line.y,
                "y": [name],
                "error_x": {"array": line.margins, "visible": bool(line.margins)},
                "showlegend": False,
            }
        elif line.margins:
            trace["error_y"] = {"array": line.margins}
        traces.append(trace)
    drawn = go.Figure([go.Scatter(trace) for trace in traces]).update_layout(_LAYOUT)
    if figure.x_label is None:
        drawn.update_layout(
            xaxis_title=_text(figure.y_label),
            xaxis_zeroline=False,
            height=140 + 30 * sum(len(line.label) for line in figure.lines),
        )
        drawn.update_yaxes(type="category", autorange="reversed")
    else:
        drawn.update_layout(
            xaxis_title=_text(figure.x_label), yaxis_title=_text(figure.y_label), showlegend=True
        )
    return dict(drawn.to_plotly_json())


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
    with warnings.catch_warnings(action="ignore"):
        drawn = {"History": visualization.plot_optimization_history(study, **target)}
        if len(objectives) in (2, 3):
            names = [_text(name) for name in objectives.values()]
            drawn["Pareto front"] = visualization.plot_pareto_front(study, target_names=names)
        if varied and len(done) > 2 and len(set(map(first, done))) > 1:
            drawn["Importance"] = visualization.plot_param_importances(
                study, params=varied, **target
            )
        for pair in itertools.islice(itertools.combinations(ranges, 2), _MOST_CONTOURS):
            drawn[" and ".join(pair)] = visualization.plot_contour(study, list(pair), **target)
        for name in ranges if len(ranges) == 1 else ():
            drawn[name] = visualization.plot_slice(study, [name], **target)
    for title, figure in drawn.items():
        yield title, figure.update_layout(_LAYOUT, title=None, width=None).to_plotly_json()
