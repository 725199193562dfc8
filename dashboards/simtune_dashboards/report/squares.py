"""One number for each of several systems, at one latency, or else why a system has none.

The systems are final models or search trials. Heat maps and figures of layers are made of these.
"""

import collections
import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from simtune._shared import with_role
from simtune.comparing.comparability import Comparability
from simtune.comparing.curves import Curve, Point, latency_axis
from simtune.comparing.readings import primary_metric
from simtune.evidence.latency import interpolate
from simtune.recipe import Metric
from simtune.stored import SearchedRecord, SweepRecord
from simtune_dashboards.glossary import better, counted, heading
from simtune_dashboards.tables import number

K = TypeVar("K", bound=Hashable)
State = Literal[
    "measured",
    "other latency",
    "infeasible",
    "seeds lost",
    "judged apart",
    "undefined",
    "failed",
    "diverged",
    "pruned",
    "unfinished",
    "not tried",
]
_MEANINGS: dict[State, str] = {
    "other latency": "is at another latency",
    "infeasible": "is infeasible, since it breaks a constraint of the search",
    "seeds lost": "has lost seeds, and those that are left may be the lucky ones",
}
_BY_PROGRESS: tuple[State, ...] = ("unfinished", "pruned", "diverged", "failed")


@dataclass(frozen=True)
class Square:
    state: State
    value: float | None = None
    """In the unit of tables. It is comparable with the others only if the state is `measured`."""
    number: str = ""
    latency: float | None = None
    """Where the value was taken."""
    remark: str = ""
    """The state, in the word or two that are shown."""
    trial: int | None = None
    winner: bool = False

    @property
    def comparable(self) -> float | None:
        return self.value if self.state == "measured" else None

    @property
    def texts(self) -> list[str]:
        """What stands in it, row by row."""
        star = "★" * self.winner
        if self.state == "measured":
            return [star + self.number]
        return [*[f"{star}({self.number})"] * bool(self.number), self.remark or self.state]


UNTRIED = Square("not tried")


def ink(square: Square, merit: float | None = None) -> str:
    """The colour of its text. `merit` is how bright its ground is, if that has a colour."""
    if merit is not None:
        return "#000000" if merit > 0.55 else "#ffffff"
    return "#b34700" if square.state in ("failed", "diverged", "seeds lost") else "#57606a"


@dataclass(frozen=True)
class Entrant:
    """A system, with its results if it has any."""

    curve: Curve | None
    state: State = "measured"
    trial: int | None = None
    winner: bool = False


def of_finals(curves: Sequence[Curve]) -> dict[Curve, Entrant]:
    """For curves of one sweep, with or without results."""
    models = collections.defaultdict(list)
    for model in curves[0].record.finals:
        models[model.cell].append(model)
    found = {}
    for curve in curves:
        own = [model for cell in curve.cells for model in models[cell.name]]
        lost = {model.state for model in own} & {"failed", "diverged"}
        lost |= {"failed" for c in curve.cells if c.state == "failed" and not models[c.name]}
        if lost and curve.seeds:
            found[curve] = Entrant(curve, "seeds lost")
        elif lost:
            found[curve] = Entrant(None, "failed" if "failed" in lost else "diverged")
        elif own and all(model.state == "done" for model in own if model.seed == own[0].seed):
            found[curve] = Entrant(curve) if curve.seeds else Entrant(None, "undefined")
        else:
            found[curve] = Entrant(None, "unfinished")
    return found


def of_trials(record: SweepRecord, trials: Sequence[SearchedRecord]) -> Entrant:
    """The one that the search rates best, or else the state of the one that came furthest."""
    objective, way = next(iter(record.objectives.items()))

    def rank(trial: SearchedRecord) -> tuple[bool, bool, float]:
        score = trial.valid[objective] or 0
        return not trial.winner, not trial.feasible, -score if way == "max" else score

    if not (done := [trial for trial in trials if trial.state == "done"]):
        states = {"unfinished" if t.state in ("waiting", "running") else t.state for t in trials}
        return Entrant(None, next(state for state in _BY_PROGRESS if state in states))
    best = min(done, key=rank)
    settings = {"" if row.latency is None else f"{row.latency:.12g}": row for row in best.rows}
    points = [Point(name, name, {best.seed: [row]}) for name, row in settings.items()]
    curve = Curve(record, best.label, best.label, best.variant, None, frozenset(), points)
    return Entrant(curve, "measured" if best.feasible else "infeasible", best.trial, best.winner)


def studies_of(record: SweepRecord) -> dict[str, list[SearchedRecord]]:
    studies = collections.defaultdict(list)
    for trial in record.trials:
        studies[trial.cell].append(trial)
    return studies


@dataclass(frozen=True)
class Survey(Generic[K]):
    """Systems that were measured alike, on one metric."""

    name: str
    metric: Metric
    squares: dict[K, Square]
    at: str
    """The latency or the settings, in words."""
    data: str
    seeds: int

    def caption(self, subject: str, shown: Sequence[Square]) -> str:
        metric = self.metric
        seeds = f"the mean of {counted(self.seeds, 'seed')}" if self.seeds > 1 else "one seed"
        parts = [f"{heading(metric)} {subject}{self.at}, on {self.data}."]
        parts += [f"A {better(metric.direction)} {metric.label} is better."] * bool(
            metric.direction
        )
        parts.append(f"Each number is {'from ' * (self.seeds < 2)}{seeds}, and is not tested.")
        states = {square.state for square in shown}
        if reasons := [meaning for state, meaning in _MEANINGS.items() if state in states]:
            parts.append(f"One in brackets does not compare: it {', or it '.join(reasons)}.")
        if "judged apart" in states:
            parts.append("Those that were judged apart have other test sentences, units or judges.")
        parts += ["★ marks the winner of the search."] * any(square.winner for square in shown)
        return " ".join(parts)


@dataclass(frozen=True)
class Surveyor:
    """What a report asks of all of its maps."""

    checks: Comparability
    data: Callable[[Sequence[Curve]], str]
    latency: float | None
    insists: bool
    """Whether the user has chosen that latency. Otherwise it gives way to one that more reach."""
    columns: Sequence[str]

    def metrics(self, record: SweepRecord) -> list[str]:
        """Those that the user has chosen, or else those that the sweep's question turns on."""
        declared, primary = record.metrics, primary_metric(record)
        roles = (with_role(declared, role) for role in ("quality", "hallucination"))
        usual = [primary, *record.objectives, primary and declared[primary].guard, *roles]
        return [name for name in dict.fromkeys(self.columns or usual) if name and name in declared]

    def surveys(self, record: SweepRecord, entrants: Mapping[K, Entrant]) -> Iterator[Survey[K]]:
        """For each metric, one for each group of two or more that were measured alike."""
        curves = {e.curve: self.checks.with_lag(e.curve) for e in entrants.values() if e.curve}
        timed = {k: replace(e, curve=e.curve and curves[e.curve]) for k, e in entrants.items()}
        axis = latency_axis(list(curves.values()))
        for name in self.metrics(record):
            measured = [curve for curve in curves.values() if curve.has(name)]
            for group in self.checks.groups(measured, [name, *filter(None, [axis])]):
                if len(group) > 1:
                    yield self._survey(name, axis, group, timed)

    def _survey(
        self, name: str, axis: str | None, group: Sequence[Curve], entrants: Mapping[K, Entrant]
    ) -> Survey[K]:
        declared, states = group[0].record.metrics, {e.curve: e.state for e in entrants.values()}
        whole = [curve for curve in group if states[curve] != "seeds lost"] or group
        shared = set.intersection(*(set(curve.seeds) for curve in whole))
        alike = {c: c.on_seeds(shared) if shared and c in whole else c for c in group}
        leading = [alike[c] for c in group if states[c] == "measured"] or list(alike.values())
        offline = set(filter(self.checks.sentences.is_offline, alike.values()))
        streaming = [c for c in leading if axis and c.has(axis) and c not in offline]
        # Where latency itself is the question, equal settings are compared, as in a verdict.
        level: _AtLatency | _AtSettings = _AtSettings(leading)
        if axis and streaming and not declared[name].latency:
            level = _AtLatency(axis, self._common_latency(streaming, axis), declared[axis], offline)

        def square(entrant: Entrant) -> Square:
            marks = Square(entrant.state, trial=entrant.trial, winner=entrant.winner)
            if entrant.curve is None:
                return marks
            if entrant.curve not in alike:
                return replace(
                    marks, state="judged apart" if entrant.curve.has(name) else "undefined"
                )
            value, latency, elsewhere = level.read(alike[entrant.curve], name)
            if elsewhere and entrant.state == "measured":
                marks = replace(marks, state="other latency", remark=elsewhere)
            shown = number([value], declared[name])
            return replace(marks, value=value * declared[name].scale, number=shown, latency=latency)

        squares = {key: square(entrant) for key, entrant in entrants.items()}
        seeds = 1 if all(curve.fixed for curve in leading) else len(leading[0].seeds)
        return Survey(name, declared[name], squares, level.words, self.data(group[:1]), seeds)

    def _common_latency(self, curves: Sequence[Curve], axis: str) -> float:
        """The one that most reach or come close to, and of those the nearest to the report's."""
        if self.latency is not None and self.insists:
            return self.latency
        ranges = np.array([_range(curve, axis) for curve in curves])
        ends, slack = np.unique(ranges), _slack(curves[0].record.metrics[axis])
        farthest = ends[np.searchsorted(ends, ends + 2 * slack, side="right") - 1]
        wanted = float(np.median(ranges)) if self.latency is None else self.latency

        def merit(at: float) -> tuple[int, int, float]:
            gaps = np.abs(np.clip(at, *ranges.T) - at)
            return (
                int((gaps <= slack).sum()),
                int((gaps == 0).sum() == len(gaps)),
                -abs(at - wanted),
            )

        return float(max([wanted, *ends, *(ends + farthest) / 2], key=merit))


def _range(curve: Curve, axis: str) -> tuple[float, float]:
    means = [curve.mean(point, axis) for point in curve.points]
    return min(means), max(means)


def _slack(latency: Metric) -> float:
    """Two that are this close to a latency are as close to each other as a verdict demands."""
    return latency.tolerance / 2 + 1e-9


@dataclass(frozen=True)
class _AtLatency:
    axis: str
    at: float
    declared: Metric
    offline: set[Curve]

    @property
    def words(self) -> str:
        return f", at {self.declared.label} {round(self.at, 2):g}"

    def read(self, curve: Curve, metric: str) -> tuple[float, float | None, str]:
        """Its value, its latency, and where it stands if that is elsewhere."""
        if curve in self.offline or not curve.has(self.axis):
            value = curve.mean(curve.nearest(None, None), metric)
            return value, None, "offline" if curve in self.offline else f"no {self.declared.label}"
        lags, values = (
            np.array([[point.value(name, seed) for point in curve.points] for seed in curve.seeds])
            for name in (self.axis, metric)
        )
        stands = float(np.clip(self.at, *_range(curve, self.axis)))
        elsewhere = f"{self.declared.label} {number([stands], self.declared)}"
        value = float(interpolate(lags, values, np.array([self.at])).mean())
        return value, stands, elsewhere * (abs(stands - self.at) > _slack(self.declared))


class _AtSettings:
    """The mean over the settings that most of the systems have."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._settings = statistics.mode(frozenset(p.setting for p in c.points) for c in curves)
        several = len(self._settings) > 1
        self.words = f", as the mean over {len(self._settings)} settings of latency" * several

    def read(self, curve: Curve, metric: str) -> tuple[float, float | None, str]:
        points = [point for point in curve.points if point.setting in self._settings]
        value = statistics.fmean(curve.mean(point, metric) for point in points or curve.points)
        return value, None, "other setting" * (len(points) != len(self._settings))
