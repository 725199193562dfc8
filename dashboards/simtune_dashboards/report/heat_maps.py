"""Heat maps of two settings: the axes of a grid, or those that a search takes from lists."""

import collections
import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtune.comparing.curves import Curve
from simtune.recipe import Metric
from simtune.stored import SweepRecord
from simtune_dashboards.glossary import listed
from simtune_dashboards.report.squares import (
    UNTRIED,
    Square,
    State,
    Survey,
    Surveyor,
    of_finals,
    of_trials,
    studies_of,
)
from simtune_dashboards.tables import describe_value

MOST_MAPS, MOST_VALUES = 24, 40
_MOST_PAIRS, _COLUMNS_WITH_WORDS = 3, 5
_SIGNS: dict[State, str] = {
    "other latency": "↔",
    "infeasible": "!",
    "seeds lost": "?",
    "judged apart": "≠",
    "undefined": "–",
    "failed": "×",
    "diverged": "∞",
    "pruned": "/",
    "unfinished": "…",
    "not tried": "·",
}
_Spot = tuple[int, ...]
"""The index of a value on each axis."""


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[str]


@dataclass(frozen=True)
class HeatMap:
    name: str
    metric: Metric
    rows: Axis
    columns: Axis
    squares: list[list[Square]]
    ends: tuple[float, float]
    """Of its colours. The slices of one grid share them."""
    caption: str
    curves: Sequence[Curve] = ()

    @property
    def narrow(self) -> bool:
        """Whether its squares have no room for words."""
        return len(self.columns.values) > _COLUMNS_WITH_WORDS

    def each(self) -> Iterator[tuple[int, int, Square]]:
        return ((r, c, one) for r, row in enumerate(self.squares) for c, one in enumerate(row))

    def text(self, square: Square) -> list[str]:
        if self.narrow and square.state != "measured":
            return ["★" * square.winner + _SIGNS[square.state]]
        return square.texts

    def merit(self, value: float) -> float:
        """From 0 for the worst to 1 for the best."""
        share = (value - self.ends[0]) / (self.ends[1] - self.ends[0])
        return 1 - share if self.metric.direction == "min" else share


def grid_maps(curves: Sequence[Curve], surveyor: Surveyor) -> Iterator[HeatMap]:
    """For curves of one sweep. An axis that trades latency for quality lies along each curve."""
    record, entrants = curves[0].record, of_finals(curves)
    written = list(_axes(record.sweep.get("grid") or {}))
    places = {cell.name: _by_axis(cell.place, written) for cell in record.cells}
    for variant in dict.fromkeys(curve.variant for curve in curves):
        own = [
            (cell, curve) for curve in curves if curve.variant == variant for cell in curve.cells
        ]
        kept = _deciding(written, [(places[cell.name], curve) for cell, curve in own])
        if len(kept) < 2:
            continue
        # A value that only other variants have is shown as not tried.
        ours = {cell.name for cell, _ in own}
        shown = {
            key: _distinct([p.get(key) for name, p in places.items() if key in p or name in ours])
            for key in kept
        }
        spots = {
            tuple(axis.index(places[cell.name].get(key)) for key, axis in shown.items()): curve
            for cell, curve in own
        }
        several = len({cell.variant for cell in record.cells}) > 1
        who = (own[0][0].display_name or variant) if several else record.name
        stem = f"-{variant}" * several
        named = [Axis(key.removesuffix(".type"), _labels(axis)) for key, axis in shown.items()]
        searched = " Each has the values that the search found for it." * bool(record.trials)
        for survey in surveyor.surveys(record, {s: entrants[c] for s, c in spots.items()}):
            yield from _slices(survey, named, f"map{stem}", f"of {who}", searched, spots)


def search_maps(record: SweepRecord, surveyor: Surveyor) -> Iterator[HeatMap]:
    for cell, trials in (studies := studies_of(record)).items():
        searched = {key: d for key, d in record.space.items() if key in trials[0].params}
        lists = {key: _sorted(d.values) for key, d in searched.items() if len(d.values) > 1}
        for pair in itertools.islice(itertools.combinations(lists, 2), _MOST_PAIRS):
            spots = collections.defaultdict(list)
            for trial in trials:
                spots[tuple(lists[key].index(trial.params[key]) for key in pair)].append(trial)
            others = [key for key, d in searched.items() if key not in pair and len(d.values) != 1]
            more = f" The trials differ in {listed(others)} too, and each square has its best."
            axes = [Axis(key, _labels(lists[key])) for key in pair]
            entrants = {spot: of_trials(record, own) for spot, own in spots.items()}
            who = f"of the search trials for {cell if len(studies) > 1 else record.name}"
            for survey in surveyor.surveys(record, entrants):
                yield from _slices(survey, axes, "search-map", who, more * bool(others), {})


def _slices(
    survey: Survey[_Spot],
    axes: Sequence[Axis],
    stem: str,
    who: str,
    more: str,
    curves: Mapping[_Spot, Curve],
) -> Iterator[HeatMap]:
    """The two longest axes make the map. A figure can grow only in height, so rows are the most."""
    down, across, *rest = sorted(range(len(axes)), key=lambda n: -len(axes[n].values))
    values = [v for square in survey.squares.values() if (v := square.comparable) is not None]
    low, high = min(values, default=0), max(values, default=0)
    ends = (low, high) if high - low > 1e-9 else (low - 0.5, high + 0.5)
    slices = collections.defaultdict(list)
    for spot in survey.squares:
        slices[tuple(spot[n] for n in rest)].append(spot)
    for others, spots in sorted(slices.items()):
        found = {(spot[down], spot[across]): survey.squares[spot] for spot in spots}
        if all(square.state == "judged apart" for square in found.values()):
            continue
        rows, columns = axes[down], axes[across]
        squares = [
            [found.get((r, c), UNTRIED) for c in range(len(columns.values))]
            for r in range(len(rows.values))
        ]
        fixed = [f"{axes[n].key}={axes[n].values[i]}" for n, i in zip(rest, others, strict=True)]
        subject = f"{who}{f' with {listed(fixed)}' * bool(fixed)}, by {rows.key} and {columns.key}"
        shown = [square for row in squares for square in row]
        bright = "better" if survey.metric.direction else "higher"
        caption = f"{survey.caption(subject, shown)}{more} Brighter is {bright}."
        if states := [s for s in _SIGNS if any(square.state == s for square in shown)]:
            caption += " A square without colour has no number to compare."
        if states and len(columns.values) > _COLUMNS_WITH_WORDS:
            caption += f" Signs: {', '.join(f'{_SIGNS[state]} {state}' for state in states)}."
        own = [curves[spot] for spot in spots if spot in curves]
        name = f"{survey.name}-{stem}"
        yield HeatMap(name, survey.metric, rows, columns, squares, ends, caption, own)


def drawable(maps: Iterator[HeatMap]) -> tuple[list[HeatMap], list[str]]:
    """Those that a report has room for, and what to say of the rest."""
    first = list(itertools.islice(maps, MOST_MAPS + 1))
    kept = [each for each in first[:MOST_MAPS] if len(each.rows.values) <= MOST_VALUES]
    long = dict.fromkeys(each.rows.key for each in first if len(each.rows.values) > MOST_VALUES)
    notes = [f"{key} has over {MOST_VALUES} values, too many for a heat map." for key in long]
    if len(first) > MOST_MAPS:
        notes.append(f"Only the first {MOST_MAPS} heat maps are drawn; --columns picks a metric.")
    return kept, notes


def _axes(grid: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, values in grid.items():
        if isinstance(values, Mapping):
            yield from _axes(values, f"{prefix}{name}.")
        else:
            yield prefix + name


def _by_axis(place: Mapping[str, str], axes: Sequence[str]) -> dict[str, Any]:
    """An axis of whole mappings, such as of policies, sets several keys."""
    plain = {axis.removesuffix(".type"): axis for axis in axes}
    parts: dict[str, list[str]] = collections.defaultdict(list)
    for key, text in place.items():
        if key in plain:
            parts[plain[key]].insert(0, _value(text))
        elif axis := next((axis for axis in axes if key.startswith(f"{axis}.")), None):
            parts[axis].append(f"{key.removeprefix(f'{axis}.')}={text}")
    return {a: own[0] if len(own) == 1 else ", ".join(map(str, own)) for a, own in parts.items()}


def _value(text: str) -> Any:
    """A cell's record has numbers and lists as JSON, and a text as it is."""
    with contextlib.suppress(ValueError):
        if json.dumps(value := json.loads(text)) == text and value is not None:
            return value
    return text


def _deciding(axes: Sequence[str], cells: Sequence[tuple[Mapping[str, Any], Curve]]) -> list[str]:
    """Without the axes that have no effect on a variant, as its cells share their models."""
    kept = list(axes)
    for axis in reversed(axes):
        systems = collections.defaultdict(set)
        for place, curve in cells:
            systems[repr([place.get(key) for key in kept if key != axis])].add(curve)
        if all(len(own) == 1 for own in systems.values()):
            kept.remove(axis)
    return kept


def _distinct(values: Sequence[Any]) -> list[Any]:
    return _sorted(list({repr(value): value for value in values}.values()))


def _sorted(values: Sequence[Any]) -> list[Any]:
    numbers = all(type(value) in (int, float) for value in values)
    return sorted(values) if numbers else list(values)


def _labels(values: Sequence[Any]) -> list[str]:
    """Short, unless two values would then look the same."""
    short = ["none" if value in ([], None) else describe_value(value) for value in values]
    return short if len(set(short)) == len(short) else [json.dumps(v) for v in values]
