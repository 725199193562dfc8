"""All that a report says, gathered once for the page and for the paper's files."""

from collections.abc import Iterable, Sequence

from simtune._shared import suggest
from simtune.comparing.comparability import Comparability, scope
from simtune.comparing.comparison import Comparison, compare
from simtune.comparing.curves import (
    Curve,
    all_curves,
    chosen_split,
    latency_axis,
    splits_of,
    usual_latency,
)
from simtune.recipe import InputError
from simtune.stored import Home, SweepRecord
from simtune_dashboards import tables, verdicts
from simtune_dashboards.components import AtLatency, round_latencies
from simtune_dashboards.glossary import capital, counted, listed
from simtune_dashboards.naming import slug
from simtune_dashboards.pareto import pareto_tables
from simtune_dashboards.published import Cited, among, cited_systems, published_tables
from simtune_dashboards.report.cost import cost_table
from simtune_dashboards.report.figures import Figure, analysis_figures, metric_figures
from simtune_dashboards.report.findings import Summary, summarise
from simtune_dashboards.report.groups import group_figures, group_sections
from simtune_dashboards.report.heat_maps import HeatMap
from simtune_dashboards.report.maps import Map, Maps
from simtune_dashboards.report.search import layers_table
from simtune_dashboards.report.squares import Surveyor
from simtune_dashboards.tables import Table

Named = list[tuple[str, Table]]
"""Tables, each with the name that its files should have."""
_MOST_LINES = 8


class Content:
    def __init__(
        self,
        records: Sequence[SweepRecord],
        split: str | None,
        latency: float | None,
        home: Home,
        columns: Sequence[str] = (),
    ) -> None:
        declared = {name: m for record in records for name, m in record.metrics.items()}
        for name in columns:
            if name not in declared:
                raise InputError(f"--columns: {name} is not reported; {suggest(name, declared)}")
        if split is None and all(splits_of(record) == ["valid"] for record in records):
            split = "valid"
        planned, checks = all_curves(records, split), Comparability(home)
        curves = [curve for curve in planned if curve.seeds]
        if not curves and not any(record.trials for record in records):
            raise InputError(
                f"{records[0].name} has no results yet; `simtune status` says how far it is"
            )
        if usual_latency(curves) is None and latency is not None:
            raise InputError("--latency: no latency was measured; add al to evaluate.metrics")
        self.records, self.split, self.curves = records, split, curves
        self.sentences = checks.sentences
        streaming_first = sorted(curves, key=self.sentences.is_offline)
        self.latency = usual_latency(streaming_first) if latency is None else latency
        self.axis = declared.get(latency_axis(curves) or "")
        self.versions = listed(list(dict.fromkeys(record.code for record in records)))
        self.terms = {n: m for n, m in declared.items() if m.meaning or m.direction}
        self.overrides = tables.override_notes(records)
        self.alerts = self.overrides + [
            f"{record.name}: {line}" if len(records) > 1 else capital(line)
            for record in records
            for line in (*tables.caveats(record), *tables.incomplete(record))
        ]
        self.comparisons = compare(planned, checks, by_setting=True)
        self.cited = cited_systems(curves, self.sentences)
        self.figures = list(metric_figures(curves, checks, self.cited))
        surveyor = Surveyor(checks, self.data, self.latency, latency is not None, columns)
        self.maps = Maps(records, planned, surveyor)
        self.summary = summarise(records[0], curves, self.comparisons)
        self.main_figure = _main_figure(self.summary, self.figures, self.maps.of_grids)
        self.analysis_figures = list(analysis_figures(curves, checks, self.latency))
        self.group_figures = list(group_figures(curves, checks, self.latency))
        self.at_latency = _at_latencies(curves, checks, self.latency, columns, self.cited)
        primary = [each for each in self.comparisons if each.primary]
        others = [each for each in self.comparisons if not each.primary]
        analyses = (
            table
            for r in records
            for table in tables.analysis_tables(r, chosen_split(r, split), sentences=self.sentences)
        )
        self.sections = {
            "verdicts": _comparisons("verdicts", primary, "Primary comparisons")
            + [("pareto", table) for table in pareto_tables(curves, checks)],
            "exploratory": _comparisons("exploratory", others, "Exploratory comparisons"),
            "numbers": _by_title(
                table for r in records for table in tables.split_tables(r, columns)
            ),
            **group_sections(curves, checks, columns),
            "published": _by_title(t for r in records for t in published_tables(r, self.cited)),
            "analyses": _by_title(analyses),
            "layers": _by_title(filter(None, map(layers_table, records))),
            "trials": _by_title(tables.trials_table(record) for record in records if record.trials),
            "cost": _by_title(cost_table(record, home) for record in records),
        }

    def all_figures(self) -> list[Figure | Map]:
        drawn = [*self.figures, *self.analysis_figures, *self.group_figures]
        return [*drawn, *self.maps.of_finals, *self.maps.of_searches]

    def tables(self) -> Named:
        groups = [self.at_latency[self.latency], *self.sections.values()]
        return [each for group in groups for each in group]

    def data(self, curves: Sequence[Curve]) -> str:
        """What these were scored on, in words."""
        return "; or on ".join(dict.fromkeys(map(self._data_of, curves)))

    def _data_of(self, curve: Curve) -> str:
        rows = {row.split: row for row in curve.points[0].rows[curve.seeds[0]]}
        names = []
        for name, row in rows.items():
            size = max(map(len, self.sentences.statistics(row).values()), default=0)
            names.append(f"“{name}”" + f" ({counted(size, 'sentence')})" * (size > 0))
        kind = "validation set" if "valid" in rows else "test set"
        return f"the {kind} {names[0]}" if len(names) == 1 else f"the mean of {listed(names)}"


def _main_figure(
    summary: Summary, figures: Sequence[Figure], maps: Sequence[HeatMap]
) -> Figure | HeatMap | None:
    """That of the primary metric, with the first system that was asked about.

    A heat map of a whole grid takes the place of a list of systems, or of a tangle of curves.
    """
    primary, asked = (
        next(iter(summary.metrics), ""),
        {f.comparison.curve for f in summary.findings[:1]},
    )
    main = min(figures, key=lambda f: (f.name != primary, asked.isdisjoint(f.curves)), default=None)
    own = [m for m in maps if m.metric == summary.metrics.get(primary) and asked & set(m.curves)]
    if main and own and (main.x_label is None or len(main.lines) > _MOST_LINES):
        values = [square.comparable for _, _, square in own[0].each()]
        return own[0] if 2 * values.count(None) <= len(values) else main
    return main


def _at_latencies(
    curves: Sequence[Curve],
    comparability: Comparability,
    latency: float | None,
    columns: Sequence[str],
    cited: Sequence[Cited],
) -> dict[float | None, Named]:
    groups = comparability.groups(curves, [*filter(None, [latency_axis(curves)])])
    sides = [AtLatency(group, comparability, scope(group, curves), columns) for group in groups]
    quoted = {side: among(cited, group) for side, group in zip(sides, groups, strict=True)}
    return {
        at: [("ablation", side.ablation(at, quoted[side])) for side in sides]
        + [("components", table) for side in sides if (table := side.components(at))]
        for at in ([None] if latency is None else sorted({latency, *round_latencies(curves)}))
    }


def _comparisons(name: str, comparisons: Sequence[Comparison], title: str) -> Named:
    return [(name, verdicts.comparisons_table(comparisons, title))] if comparisons else []


def _by_title(found: Iterable[Table]) -> Named:
    return [(slug(table.title) or "table", table) for table in found]
