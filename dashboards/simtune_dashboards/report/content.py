"""All that a report says, gathered once for the page and for the paper's files."""

from collections.abc import Iterable, Sequence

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
from simtune_dashboards.naming import slug
from simtune_dashboards.pareto import pareto_tables
from simtune_dashboards.report.cost import cost_table
from simtune_dashboards.report.figures import analysis_figures, metric_figures
from simtune_dashboards.report.search import layers_table
from simtune_dashboards.tables import Table

Named = list[tuple[str, Table]]
"""Tables, each with the name that its files should have."""


class Content:
    def __init__(
        self, records: Sequence[SweepRecord], split: str | None, latency: float | None, home: Home
    ) -> None:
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
        self.latency = usual_latency(curves) if latency is None else latency
        self.overrides = tables.override_notes(records)
        self.warnings = [f"{r.name}: {line}" for r in records for line in tables.incomplete(r)]
        self.comparisons = compare(planned, checks, by_setting=True)
        self.figures = list(metric_figures(curves, checks))
        self.analysis_figures = list(analysis_figures(curves, checks, self.latency))
        self.at_latency = _at_latencies(curves, checks, self.latency)
        primary = [each for each in self.comparisons if each.primary]
        others = [each for each in self.comparisons if not each.primary]
        analyses = (t for r in records for t in tables.analysis_tables(r, chosen_split(r, split)))
        self.sections = {
            "verdicts": _comparisons("verdicts", primary, "Primary comparisons")
            + [("pareto", table) for table in pareto_tables(curves, checks)],
            "exploratory": _comparisons("exploratory", others, "Exploratory comparisons"),
            "numbers": _by_title(table for r in records for table in tables.split_tables(r)),
            "analyses": _by_title(analyses),
            "layers": _by_title(filter(None, map(layers_table, records))),
            "trials": _by_title(tables.trials_table(record) for record in records if record.trials),
            "cost": _by_title(cost_table(record, home) for record in records),
        }

    def tables(self) -> Named:
        groups = [self.at_latency[self.latency], *self.sections.values()]
        return [each for group in groups for each in group]


def _at_latencies(
    curves: Sequence[Curve], comparability: Comparability, latency: float | None
) -> dict[float | None, Named]:
    groups = comparability.groups(curves, [*filter(None, [latency_axis(curves)])])
    sides = [AtLatency(group, comparability, scope(group, curves)) for group in groups]
    return {
        at: [("ablation", side.ablation(at)) for side in sides]
        + [("components", table) for side in sides if (table := side.components(at))]
        for at in ([None] if latency is None else sorted({latency, *round_latencies(curves)}))
    }


def _comparisons(name: str, comparisons: Sequence[Comparison], title: str) -> Named:
    return [(name, verdicts.comparisons_table(comparisons, title))] if comparisons else []


def _by_title(found: Iterable[Table]) -> Named:
    return [(slug(table.title) or "table", table) for table in found]
