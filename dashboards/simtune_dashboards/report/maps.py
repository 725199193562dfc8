"""A report's heat maps and figures of layers: those of its final models, and of its searches."""

import itertools
from collections.abc import Sequence

from simtune.comparing.curves import Curve
from simtune.stored import SweepRecord
from simtune_dashboards.report.heat_maps import HeatMap, drawable, grid_maps, search_maps
from simtune_dashboards.report.layers import LayerFigure, final_layers, searched_layers
from simtune_dashboards.report.squares import Surveyor

Map = HeatMap | LayerFigure


class Maps:
    def __init__(
        self, records: Sequence[SweepRecord], planned: Sequence[Curve], surveyor: Surveyor
    ) -> None:
        """`planned` are all curves, also those without a result."""
        sweeps = [[curve for curve in planned if curve.record is record] for record in records]
        chain = itertools.chain.from_iterable
        self.of_grids, self.notes = drawable(chain(grid_maps(own, surveyor) for own in sweeps))
        searched, self.search_notes = drawable(chain(search_maps(r, surveyor) for r in records))
        self.of_finals: list[Map] = [*self.of_grids]
        self.of_finals += chain(final_layers(own, surveyor) for own in sweeps)
        self.of_searches: list[Map] = [*searched]
        self.of_searches += chain(searched_layers(record, surveyor) for record in records)
