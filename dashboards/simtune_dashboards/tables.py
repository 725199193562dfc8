"""A sweep's record as tables of text, ready for any format."""

import collections
import functools
import json
import math
import shlex
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simtune._shared import distinct, side_by_side
from simtune.comparing.curves import Curve, Point, shared_values
from simtune.comparing.sentences import Sentences
from simtune.evidence.inference import Estimate
from simtune.recipe import Metric
from simtune.stored import ModelRecord, RowRecord, SweepRecord, point_label

UNDEFINED = "–"
_CAVEATS = ("corpus", "overlap")
"""The topics of the notes that say how far any score can be trusted."""
_Scored = Sequence[tuple[ModelRecord, RowRecord]]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many of the first columns hold text. The rest hold numbers."""
    notes: list[str]
    counts: int = 0
    """How many of the numbers, such as a seed, tell the rows apart as the text does."""
    loose: Sequence[int] = ()
    """The text columns that go under their row, where the table is too wide."""
    marked: Collection[int] = ()
    """The rows that stand out."""
    fine_print: Collection[str] = ()
    """Those of the notes that a summary leaves out."""

    def noting(self, notes: Sequence[str]) -> "Table":
        return replace(self, notes=[*notes, *self.notes])


def describe_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(describe_value, value))}]"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):g}"
    return value if isinstance(value, str) else json.dumps(value)


def describe_params(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={describe_value(value)}" for key, value in params.items())


def number(values: Sequence[float | None], metric: Metric, spread: bool = True) -> str:
    """The mean, and over several seeds their sample standard deviation."""
    scaled = [value * metric.scale for value in values if value is not None]
    if not values or len(scaled) < len(values):
        return UNDEFINED
    mean = f"{statistics.fmean(scaled):.{metric.digits}f}"
    several = spread and len(scaled) > 1
    return f"{mean} ± {statistics.stdev(scaled):.{metric.digits}f}" if several else mean


def overrides_of(record: SweepRecord) -> str:
    return shlex.join(word for override in record.overrides for word in ("--set", override))


def override_notes(records: Iterable[SweepRecord]) -> list[str]:
    return [f"{r.name} was run with {overrides_of(r)}" for r in records if r.overrides]


def columns_of(record: SweepRecord, table: str | None = None) -> dict[str, Metric]:
    metrics = side_by_side(record.metrics)
    return {n: m for n, m in metrics.items() if not m.footnote and m.table == table}


def analysis_tables(
    record: SweepRecord,
    split: str | None = None,
    by_seed: bool = False,
    sentences: Sentences | None = None,
) -> list[Table]:
    """With `sentences`, each mean has its interval."""
    titles = dict.fromkeys(metric.table for metric in record.metrics.values() if metric.table)
    found = (_analysis_table(record, split, by_seed, title, sentences) for title in titles)
    # Analyses are run on test sets alone.
    return [table for table in found if table.rows and split != "valid"]


def _analysis_table(
    record: SweepRecord, split: str | None, by_seed: bool, title: str, sentences: Sentences | None
) -> Table:
    split, rows = _rows(record, split)
    cell = functools.partial(_with_interval, record, sentences) if sentences else None
    table = _table(record, rows, split, by_seed, columns_of(record, title), cell)
    notes = [text for topic, text in facts(record, rows) if topic == title]
    if sentences:
        notes.append(
            "Brackets hold 95% intervals. They cover the noise of sentences where these have "
            "scores, and of seeds where there are several."
        )
    return replace(table, title=f"{title} ({table.title})", notes=notes)


def _with_interval(record: SweepRecord, sentences: Sentences, group: _Scored, name: str) -> str:
    metric = record.metrics[name]
    mean = number([row.metrics[name] for _, row in group], metric, spread=False)
    if mean == UNDEFINED or not metric.digits:  # a count is no estimate
        return mean
    tests = {
        model.seed: [row] if row.attempts else _test_rows(model, row.latency)
        for model, row in group
    }
    curve = Curve(record, "", "", "", None, frozenset(), [Point("", "", tests)])
    sample = sentences.sample(curve, name)
    if sample.fixed and not sample.sentences:
        return mean
    ends = np.clip(Estimate.of(sample.draws[..., 0]).interval(), *metric.bounds)
    return f"{mean} ({' to '.join(number([end], metric) for end in ends)})"


def _test_rows(model: ModelRecord, latency: float | None) -> list[RowRecord]:
    """Those that a mean is made of."""
    return [r for r in model.rows if r.attempts and r.split != "valid" and r.latency == latency]


def results_table(record: SweepRecord, split: str | None = None, by_seed: bool = False) -> Table:
    """A line for each cell, split and latency. By default the splits are the test sets."""
    split, rows = _rows(record, split)
    return _table(record, rows, split, by_seed, columns_of(record))


def _rows(record: SweepRecord, split: str | None) -> tuple[str | None, _Scored]:
    rows = [(model, row) for model in record.finals for row in model.rows]
    if split is None and record.state == "done" and all(row.split == "valid" for _, row in rows):
        split = "valid"
    rows = [(m, row) for m, row in rows if (row.split == split if split else row.split != "valid")]
    return split, rows


def split_tables(record: SweepRecord, columns: Sequence[str] = ()) -> list[Table]:
    """A table for each split, with validation last. `columns` chooses its metrics."""
    metrics = {n: record.metrics[n] for n in columns if n in record.metrics} or columns_of(record)
    splits = collections.defaultdict(list)
    for model in record.finals:
        for row in model.rows:
            splits[row.split].append((model, row))
    names = sorted(splits, key=lambda name: name == "valid")
    return [_table(record, splits[name], name, False, metrics) for name in names]


def _table(
    record: SweepRecord,
    rows: _Scored,
    split: str | None,
    by_seed: bool,
    metrics: Mapping[str, Metric],
    cell: Callable[[_Scored, str], str] | None = None,
) -> Table:
    def spread(group: _Scored, name: str) -> str:
        return number([row.metrics[name] for _, row in group], metrics[name])

    points = _distinct_systems(record)
    variants = {each.variant: each.display_name or each.variant for each in record.cells}
    rows = [(model, row) for model, row in rows if model.cell in points]
    groups: dict[tuple[Any, ...], list[tuple[ModelRecord, RowRecord]]] = {}
    for model, row in rows:
        key = model.cell, row.split, row.latency, by_seed and model.seed
        groups.setdefault(key, []).append((model, row))
    firsts = [group[0] for group in groups.values()]
    splits = list(dict.fromkeys(row.split for _, row in rows))
    mean = distinct([*splits, "mean"], "{} (of the test sets)")[-1]
    labels = {
        "Variant": [variants[model.variant] for model, _ in firsts],
        "Grid": [points[model.cell] for model, _ in firsts],
        "Test set": [row.split if row.attempts else mean for _, row in firsts],
        "Model": [model.id if by_seed else "" for model, _ in firsts],
    }
    counts = {
        "Seed": [str(model.seed) if by_seed else "" for model, _ in firsts],
        "Seeds": [str(len(group)) for group in groups.values()],
        "Setting": ["" if row.latency is None else f"{row.latency:.12g}" for _, row in firsts],
    }
    if len(splits) < 2:
        del labels["Test set"]
    if len(set(counts["Seeds"])) < 2:
        del counts["Seeds"]
    labels, counts = ({k: v for k, v in part.items() if any(v)} for part in (labels, counts))
    numbers = [[(cell or spread)(group, name) for group in groups.values()] for name in metrics]
    header = [*labels, *counts, *(metric.label for metric in metrics.values())]
    seeds = max(map(len, groups.values()), default=0)
    over = "the seeds that each line counts" if "Seeds" in counts else f"{seeds} seeds"
    notes = [f"Mean ± standard deviation over {over}."] if seeds > 1 else []
    if "Seeds" in counts:
        notes.append(
            "Means over different seeds do not compare. Verdicts use those that both have."
        )
    notes += ["One seed, so seed variance is unmeasured."] if seeds == 1 and not by_seed else []
    if "Setting" in counts:
        notes.append("Setting is what sets the latency at test time, such as k in wait-k.")
    shown = splits[0] if len(splits) == 1 else split or "test"
    if rows and not any(row.attempts for _, row in rows):
        shown = "mean of the test sets"
    title = f"{record.name}: {shown}"
    lines = [list(line) for line in zip(*labels.values(), *counts.values(), *numbers, strict=True)]
    more = _notes(record, rows)
    fine_print = {note for note, matters in more.items() if not matters}
    notes += more
    return Table(title, header, lines, len(labels), notes, len(counts), fine_print=fine_print)


def _distinct_systems(record: SweepRecord) -> dict[str, str]:
    """The first of a variant's cells that share their models, with the grid values that count."""
    alike = collections.defaultdict(list)
    for cell in record.cells:
        alike[cell.variant, cell.system or cell.name].append(cell)
    return {
        cells[0].name: point_label(shared_values(cell.point for cell in cells))
        for cells in alike.values()
    }


def _notes(record: SweepRecord, rows: _Scored) -> dict[str, bool]:
    """Each with whether it belongs in a summary.

    A range of zeros does not. Nor does a signature, unless it tells two kinds of a metric apart.
    """
    notes, reported = {}, record.metrics.values()
    for name, metric in record.metrics.items():
        values = [value for _, row in rows if (value := row.metrics[name]) is not None]
        if metric.footnote and values:
            ends = dict.fromkeys(number([end(values)], metric) for end in (min, max))
            notes[f"{metric.label}: {' to '.join(ends)}."] = any(values)
    notes |= dict.fromkeys(winners(record), True)
    kinds = {n for name, m in record.metrics.items() if m.kind_of for n in (name, m.kind_of)}
    alone = (metric for name, metric in record.metrics.items() if name not in kinds)
    fine_print = {topic for metric in alone for topic in (metric.signature, *metric.judges)}
    unused = {m.signature for m in record.unreported.values()} - {m.signature for m in reported}
    for topic, text in facts(record, rows):
        if topic not in {"warning", *unused, *(metric.table for metric in reported)}:
            notes[noted(topic, text)] = topic not in fine_print
    return notes | dict.fromkeys(incomplete(record), True)


def noted(topic: str, text: str) -> str:
    return f"{topic.replace('_', ' ')}: {text}"


def signatures(metrics: Mapping[str, Metric], rows: Sequence[RowRecord]) -> list[str]:
    """The notes on how these rows were measured on these metrics."""
    topics = [metric.signature for metric in metrics.values() if metric.signature]
    found = (
        noted(topic, row.notes[topic]) for topic in topics for row in rows if topic in row.notes
    )
    return list(dict.fromkeys(found))


def winners(record: SweepRecord) -> list[str]:
    return [
        f"Search for {trial.cell}: trial {trial.trial} won, with {describe_params(trial.params)}."
        for trial in record.trials
        if trial.winner
    ]


def caveats(record: SweepRecord) -> list[str]:
    notes = ((topic, m.notes.get(topic, ())) for m in record.finals for topic in _CAVEATS)
    return list(dict.fromkeys(noted(topic, text) for topic, texts in notes for text in texts))


def facts(record: SweepRecord, rows: _Scored) -> list[tuple[str, str]]:
    """Stages' notes. Where these rows have their own on a topic, those of other rows stay out."""
    own = dict.fromkeys(fact for _, row in rows if row.attempts for fact in row.notes.items())
    topics = {topic for topic, _ in own}
    others = (
        (topic, text)
        for model in record.finals
        for topic, texts in model.notes.items()
        if topic not in topics
        for text in texts
    )
    return [*dict.fromkeys(others), *own]


def incomplete(record: SweepRecord) -> Iterable[str]:
    """What a reader must know before taking the rows for the whole sweep."""
    for cell in record.cells:
        if cell.state != "done":
            yield f"Incomplete: {cell.name}: {cell.message or f'still {cell.state}'}"
    yield from (f"Warning: {warning}" for warning in record.warnings)


def _limit(metric: Metric, low: float, high: float) -> str:
    ends = {"at least": low, "at most": high}
    finite = (f"{side} {number([end], metric)}" for side, end in ends.items() if math.isfinite(end))
    return f"{metric.label} {' and '.join(finite)}"


def trials_table(record: SweepRecord) -> Table:
    columns = columns_of(record)
    lines, notes = [], []
    for bound in record.bounds:
        model = bound.baseline
        state = "baseline" if model.state == "done" else f"baseline, {model.state}"
        numbers = [number([model.valid[name]], metric) for name, metric in columns.items()]
        line = [model.cell, model.id, describe_params(model.params), state, UNDEFINED, *numbers]
        lines += [line] * (line not in lines)
        limits = (_limit(record.metrics[name], *ends) for name, ends in bound.limits.items())
        notes += [f"Trials of {bound.cell} need {' and '.join(limits)}."] * bool(bound.limits)
    won = {len(lines) + n for n, trial in enumerate(record.trials) if trial.winner}
    for trial in record.trials:
        marks = ["winner"] * trial.winner + ["pareto"] * trial.pareto
        state = "infeasible" if trial.state == "done" and not trial.feasible else trial.state
        labels = [trial.cell, trial.id, describe_params(trial.params), ", ".join(marks) or state]
        numbers = [number([trial.valid[name]], metric) for name, metric in columns.items()]
        lines.append([*labels, str(trial.trial), *numbers])
    header = ["Cell", "Model", "Values", "State", "Trial", *(m.label for m in columns.values())]
    goals = ", ".join(f"{direction} {name}" for name, direction in record.objectives.items())
    notes.insert(0, f"Objectives: {goals}." if goals else "This sweep has no search.")
    notes += [f"Trial {t.trial} of {t.cell}: {t.error}" for t in record.trials if t.error]
    notes += incomplete(record)
    title = f"{record.name}: search trials, on validation data"
    return Table(title, header, lines, 4, notes, counts=1, loose=(1, 2), marked=won)
