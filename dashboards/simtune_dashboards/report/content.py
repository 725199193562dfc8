"""All that a report says, gathered once for the page and for the paper's files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from simtune.recipe import InputError
from simtune.stored import Home, SweepRecord
from simtune_dashboards import tables, verdicts
from simtune_dashboards.comparison import Comparison, compare, is_primary
from simtune_dashboards.components import AtLatency
from simtune_dashboards.curves import Curve, curves_of, metrics_of, splits_of, usual_latency
from simtune_dashboards.report.cost import cost_table
from simtune_dashboards.report.figures import Figure, analysis_figures, metric_figures
from simtune_dashboards.report.search import layers_table
from simtune_dashboards.sentences import Sentences
from simtune_dashboards.tables import Table


@dataclass(frozen=True)
class Content:
    records: Sequence[SweepRecord]
    split: str
    curves: list[Curve]
    sentences: Sentences
    warnings: list[str]
    comparisons: list[Comparison]
    figures: list[Figure]
    analysis_figures: list[Figure]
    latency: float | None
    at_latency: dict[float | None, dict[str, Table]]
    sections: dict[str, dict[str, Table]]
    """By section and then by file name."""

    def tables(self) -> dict[str, Table]:
        groups = [self.at_latency[self.latency], *self.sections.values()]
        return {name: table for group in groups for name, table in group.items()}


def gather(
    records: Sequence[SweepRecord], split: str | None, latency: float | None, home: Home
) -> Content:
    if split is None and all(splits_of(record) == ["valid"] for record in records):
        split = "valid"
    curves, sentences = curves_of(records, split), Sentences(home)
    if not curves and not any(record.trials for record in records):
        raise InputError(
            f"{records[0].name} has no results yet; `simtune status` says how far it is"
        )
    comparisons, side_by_side = (
        compare(curves, sentences, by_setting=True),
        AtLatency(curves, sentences),
    )
    if usual_latency(curves) is None and latency is not None:
        raise InputError("--latency: no latency was measured; add al to evaluate.metrics")
    latency = usual_latency(curves) if latency is None else latency
    at_latency = {
        at: _named(ablation=side_by_side.ablation(at), components=side_by_side.components(at))
        if curves
        else {}
        for at in ([None] if latency is None else sorted({latency, *side_by_side.choices()}))
    }
    primary = list(filter(is_primary, comparisons))
    others = [each for each in comparisons if not is_primary(each)]
    sections = {
        "verdicts": _named(
            verdicts=verdicts.comparisons_table(primary, "Primary comparisons")
            if primary
            else None,
            pareto=verdicts.pareto_table(curves),
        ),
        "exploratory": _named(
            exploratory=verdicts.comparisons_table(others, "Exploratory comparisons")
            if others
            else None
        ),
        "numbers": _by_title(
            tables.results_table(r, name)
            for r in records
            for name in sorted(splits_of(r), key=lambda n: n == "valid")
        ),
        "analyses": _by_title(
            t for record in records for t in tables.analysis_tables(record, split)
        ),
        "layers": _by_title(filter(None, map(layers_table, records))),
        "trials": _by_title(tables.trials_table(record) for record in records if record.trials),
        "cost": _by_title(cost_table(record, home) for record in records),
    }
    warnings = [f"{r.name}: {line}" for r in records for line in tables.incomplete(r)]
    return Content(
        records,
        split or "test",
        curves,
        sentences,
        warnings + list(_mixed_judges(curves, sentences)),
        comparisons,
        list(metric_figures(curves, sentences)),
        list(analysis_figures(curves, sentences, latency)),
        latency,
        at_latency,
        sections,
    )


def _named(**found: Table | None) -> dict[str, Table]:
    return {name: table for name, table in found.items() if table}


def _by_title(found: Iterable[Table]) -> dict[str, Table]:
    named: dict[str, Table] = {}
    for table in found:
        name = re.sub(r"\W+", "-", table.title.lower()).strip("-")[:80]
        named[f"{name}-{len(named)}" if name in named else name] = table
    return named


def _mixed_judges(curves: Sequence[Curve], sentences: Sentences) -> Iterator[str]:
    for curve in curves[1:]:
        differing = [
            metric.label
            for name, metric in metrics_of([curve]).items()
            if curve.has(name) and curves[0].has(name)
            if sentences.judge(curve.points[0], name) != sentences.judge(curves[0].points[0], name)
        ]
        if differing:
            yield (
                f"Do not compare {curve.name} with {curves[0].name} on {', '.join(differing)}: "
                "their test sentences, or how they are judged, differ."
            )
