"""A figure of the sets of layers that were tried, part by part, with the score of each."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from simtune.comparing.curves import Curve
from simtune.recipe import Metric
from simtune.stored import ModelRecord, SweepRecord
from simtune_dashboards.glossary import counted, listed
from simtune_dashboards.report.squares import (
    Entrant,
    Square,
    Surveyor,
    of_finals,
    of_trials,
    studies_of,
)
from simtune_dashboards.tables import describe_value

MOST_ROWS = 24
_Layers = Mapping[str, Mapping[str, bool]]
_Chosen = frozenset[tuple[str, str]]
"""Each layer with its part."""


@dataclass(frozen=True)
class LayerRow:
    name: str
    chosen: _Chosen
    square: Square


@dataclass(frozen=True)
class LayerFigure:
    name: str
    metric: Metric
    parts: dict[str, list[str]]
    """The layers of each, from the bottom up."""
    rows: list[LayerRow]
    caption: str


def final_layers(curves: Sequence[Curve], surveyor: Surveyor) -> Iterator[LayerFigure]:
    """For curves of one sweep. A baseline without any layer is not yet a choice among them."""
    record, of_cell = curves[0].record, {m.cell: m.layers for m in curves[0].record.finals}
    known = {c: [of_cell[cell.name] for cell in c.cells if of_cell.get(cell.name)] for c in curves}
    sets = {curve: set(map(_chosen, own)) for curve, own in known.items()}
    chosen = {curve: next(iter(own)) for curve, own in sets.items() if len(own) == 1}
    choices = {own for own in chosen.values() if own}
    if len(choices) < 2:
        return
    entrants = of_finals(curves)
    rows = {(curve.title, own): entrants[curve] for curve, own in chosen.items()}
    more = " The systems may differ in other settings too."
    if mixed := [curve.title for curve, own in sets.items() if len(own) > 1]:
        more += f" The layers of {listed(mixed)} change along the curve, so no row has them."
    layers = [each for own in known.values() for each in own]
    yield from _figures(record, rows, layers, surveyor, "layers", f"of {record.name}", more)


def searched_layers(record: SweepRecord, surveyor: Surveyor) -> Iterator[LayerFigure]:
    for cell, trials in (studies := studies_of(record)).items():
        layers, sets = (
            [_layers_of(trial, record) for trial in trials],
            collections.defaultdict(list),
        )
        for trial, own in zip(trials, layers, strict=True):
            sets[_chosen(own)].append(trial)
        if sum(map(bool, sets)) < 2 and not any(d.items for d in record.space.values()):
            continue
        entrants = {chosen: of_trials(record, own) for chosen, own in sets.items()}
        rows = {
            (f"trial {sets[chosen][0].trial if e.trial is None else e.trial}", chosen): e
            for chosen, e in entrants.items()
        }
        more = " Each set of layers has its best trial." * (len(sets) < len(trials))
        varied = [k for k, v in trials[0].params.items() if any(t.params[k] != v for t in trials)]
        more += f" The trials differ in {listed(varied)}." * (len(varied) > 1)
        who = f"of the search trials for {cell if len(studies) > 1 else record.name}"
        yield from _figures(record, rows, layers, surveyor, "search-layers", who, more)


def _layers_of(model: ModelRecord, record: SweepRecord) -> _Layers:
    """Where the recipe names no parts, each searched subset is one."""
    return model.layers or {
        key: {describe_value(item): item in model.params[key] for item in dimension.items}
        for key, dimension in record.space.items()
        if dimension.items and key in model.params
    }


def _chosen(layers: _Layers) -> _Chosen:
    return frozenset((part, name) for part, own in layers.items() for name in own if own[name])


def _figures(
    record: SweepRecord,
    entrants: Mapping[tuple[str, _Chosen], Entrant],
    layers: Sequence[_Layers],
    surveyor: Surveyor,
    stem: str,
    who: str,
    more: str,
) -> Iterator[LayerFigure]:
    used = frozenset().union(*(chosen for _, chosen in entrants))
    parts = {
        part: _in_order([n for own in layers for n in own.get(part, ()) if (part, n) in used])
        for part in dict.fromkeys(part for own in layers for part in own)
    }
    for survey in surveyor.surveys(record, entrants):
        sign = 1 if survey.metric.direction == "min" else -1
        rows = [LayerRow(*key, square) for key, square in survey.squares.items()]
        rows = [row for row in rows if row.square.state != "judged apart"]
        rows.sort(
            key=lambda r: (
                r.square.comparable is None,
                r.square.value is None,
                sign * (r.square.value or 0),
            )
        )
        shown = [row for n, row in enumerate(rows) if n < MOST_ROWS or row.square.winner]
        caption = survey.caption(f"{who}, by their layers", [row.square for row in shown])
        caption += f" A filled dot is a layer that was chosen.{more}"
        if len(shown) < len(rows):
            caption += f" The worst {counted(len(rows) - len(shown), 'row')} had no room."
        yield LayerFigure(f"{survey.name}-{stem}", survey.metric, parts, shown, caption)


def _in_order(names: Sequence[str]) -> list[str]:
    """Numbers rise, and any names follow as they were listed."""
    return sorted(dict.fromkeys(names), key=lambda n: int(n) if n.isdecimal() else float("inf"))
