"""Other people's numbers: their table, and which of our results they may stand beside.

They never become a `Curve`, so no comparison and no Pareto front can take them in.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from simtune._shared import distinct
from simtune.comparing.curves import Curve, records_of
from simtune.comparing.sentences import Sentences
from simtune.stored import CitedRow, PublishedRecord, SweepRecord
from simtune_dashboards.glossary import listed
from simtune_dashboards.tables import UNDEFINED, Table

UNTESTED = "They were not measured here, perhaps not in the same way, and are in no verdict."


@dataclass(frozen=True, eq=False)
class Cited:
    """One system of a table."""

    source: str
    table: PublishedRecord
    system: str
    beside: Sequence[Curve] = ()
    """Those that were scored on the same test sentences, as far as the sweep says."""

    @property
    def rows(self) -> list[CitedRow]:
        return [row for row in self.table.rows if row.system == self.system]

    @property
    def title(self) -> str:
        return self._marked("")

    def timed(self, axis: str | None) -> list[CitedRow]:
        """The rows that have this latency, by its value."""
        rows = (row for row in self.rows if axis and axis in row.numbers)
        return sorted(rows, key=lambda row: float(row.numbers[axis or ""]))

    def title_at(self, row: CitedRow) -> str:
        if row.setting:
            return self._marked(f" at setting {row.setting}")
        return self._marked(f", row {self.rows.index(row) + 1}" * (len(self.rows) > 1))

    def _marked(self, which: str) -> str:
        return f"{', '.join(filter(None, [self.system, self.source]))}{which} (cited)"


def _systems(source: str, table: PublishedRecord, beside: Sequence[Curve] = ()) -> list[Cited]:
    names = dict.fromkeys(row.system for row in table.rows)
    return [Cited(source, table, name, beside) for name in names]


def cited_systems(curves: Sequence[Curve], sentences: Sentences) -> list[Cited]:
    """Those that are for the test sentences of some of the curves."""
    tables: list[tuple[str, PublishedRecord]] = []
    places: dict[int, list[Curve]] = collections.defaultdict(list)
    for record in records_of(curves):
        for named in record.published.items():
            if own := _beside(record, named[1], curves, sentences):
                tables += [named] * (named not in tables)  # two sweeps may extend one file
                places[tables.index(named)] += own
    sources = distinct([source for source, _ in tables])
    return [
        system
        for index, (_, table) in enumerate(tables)
        for system in _systems(sources[index], table, places[index])
    ]


def _beside(
    record: SweepRecord, table: PublishedRecord, curves: Sequence[Curve], sentences: Sentences
) -> list[Curve]:
    """None if the sweep's systems have different test sentences, and it does not say whose."""
    texts = {}
    for curve in (curve for curve in curves if curve.record is record):
        cells = {cell.name for cell in curve.cells}
        if table.beside not in (None, curve.variant, *cells):
            continue
        models = (model for model in record.finals if model.cell in cells)
        scored = {row.split for model in models for row in model.rows if row.attempts}
        wanted = {table.split or "test"}
        if wanted == {"test"} and "test" not in scored:
            wanted = scored - {"valid"} or scored
        rows = curve.points[0].rows[curve.seeds[0]]
        if {row.split for row in rows} == wanted:
            texts[curve] = frozenset(map(sentences.text, rows))
    return list(texts) if len(set(texts.values())) == 1 else []


def among(cited: Iterable[Cited], group: Sequence[Curve]) -> list[Cited]:
    return [each for each in cited if not set(group).isdisjoint(each.beside)]


def citations(cited: Iterable[Cited]) -> list[str]:
    """A sentence for each table."""
    sources = {each.source: each.table.citation.removesuffix(".") for each in cited}
    return [f"{source} is cited from {citation}." for source, citation in sources.items()]


def published_tables(record: SweepRecord, placed: Sequence[Cited] | None = None) -> list[Table]:
    """Every number, as it was published. With `placed`, it says which are in no figure."""
    cited = [each for named in record.published.items() for each in _systems(*named)]
    if not cited:
        return []
    rows = [(each, row) for each in cited for row in each.rows]
    texts = {
        "System": [each.title for each, _ in rows],
        "Test set": [each.table.split or "" for each, _ in rows],
        "Setting": [row.setting for _, row in rows],
    }
    texts = {name: cells for name, cells in texts.items() if any(cells)}
    declared = record.unreported | record.metrics
    names = list(dict.fromkeys(name for _, row in rows for name in row.numbers))
    numbers = [[row.numbers.get(name, UNDEFINED) for _, row in rows] for name in names]
    notes = [*citations(cited), f"These are published numbers. {UNTESTED}"]
    notes += [] if placed is None else _left_out(record, placed)
    return [
        Table(
            f"{record.name}: cited numbers",
            [*texts, *(declared[name].label for name in names)],
            [list(line) for line in zip(*texts.values(), *numbers, strict=True)],
            len(texts),
            notes,
        )
    ]


def _left_out(record: SweepRecord, placed: Sequence[Cited]) -> Iterator[str]:
    shown = [each.table for each in placed]
    if absent := [source for source, table in record.published.items() if table not in shown]:
        yield (
            f"No figure has {listed(absent)}, since these results are not known to be for the same "
            "test sentences. Choose the test set with --split. If the sweep's systems differ in "
            "their test sentences, name one of them with `beside` in the sweep file."
        )
