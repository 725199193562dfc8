"""A sweep's record as tables of text, ready for any format."""

import collections
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtune.stored import MetricRecord, SweepRecord, result_rows, trial_rows

UNDEFINED = "–"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many of the first columns hold text. The rest hold numbers."""
    notes: list[str]


def describe_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(describe_value, value))}]"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):g}"
    return value if isinstance(value, str) else json.dumps(value)


def describe_params(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={describe_value(value)}" for key, value in params.items())


def number(values: Sequence[float | None], metric: MetricRecord) -> str:
    """The mean, and over several seeds their sample standard deviation."""
    scaled = [value * metric.scale for value in values if value is not None]
    if len(scaled) < len(values):
        return UNDEFINED
    mean = f"{statistics.fmean(scaled):.{metric.digits}f}"
    return f"{mean} ± {statistics.stdev(scaled):.{metric.digits}f}" if len(scaled) > 1 else mean


def _columns(record: SweepRecord, table: str | None = None) -> dict[str, MetricRecord]:
    return {n: m for n, m in record.metrics.items() if not m.footnote and m.table == table}


def analysis_tables(
    record: SweepRecord, split: str | None = None, by_seed: bool = False
) -> list[Table]:
    titles = dict.fromkeys(metric.table for metric in record.metrics.values() if metric.table)
    found = (results_table(record, split, by_seed, title) for title in titles)
    # Analyses are run on test sets alone.
    return [table for table in found if table.rows and split != "valid"]


def results_table(
    record: SweepRecord, split: str | None = None, by_seed: bool = False, table: str | None = None
) -> Table:
    """A line for each cell, split and latency. By default the splits are the test sets.

    With `table`, the metrics are those of that analysis.
    """
    rows = result_rows(record)
    if split is None and record.state == "done" and all(row["split"] == "valid" for row in rows):
        split = "valid"
    rows = [row for row in rows if (row["split"] == split if split else row["split"] != "valid")]
    points = {cell.name: cell.point for cell in record.cells}
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = collections.defaultdict(list)
    for row in rows:
        groups[row["cell"], row["split"], row["latency"], by_seed and row["seed"]].append(row)
    splits = list(dict.fromkeys(row["split"] for row in rows))
    means = {row.split for model in record.finals for row in model.rows if not row.attempts}
    labels = {
        "Variant": [group[0]["variant"] for group in groups.values()],
        "Grid": [points[cell] for cell, *_ in groups],
        "Test set": ["mean" if name in means else name for _, name, *_ in groups],
        "Model": [group[0]["model"] if by_seed else "" for group in groups.values()],
    }
    counts = {
        "Seed": [str(group[0]["seed"]) if by_seed else "" for group in groups.values()],
        "Seeds": [str(len(group)) for group in groups.values()],
        "Latency": ["" if latency is None else f"{latency:.12g}" for _, _, latency, _ in groups],
    }
    if len(splits) < 2:
        del labels["Test set"]
    if len(set(counts["Seeds"])) < 2:
        del counts["Seeds"]
    labels, counts = ({k: v for k, v in part.items() if any(v)} for part in (labels, counts))
    numbers = {
        metric.label: [number([row[name] for row in group], metric) for group in groups.values()]
        for name, metric in _columns(record, table).items()
    }
    columns = labels | counts | numbers
    seeds = max(map(len, groups.values()), default=0)
    over = "the seeds that each line counts" if "Seeds" in counts else f"{seeds} seeds"
    notes = [f"Mean ± standard deviation over {over}."] if seeds > 1 else []
    notes += ["One seed, so seed variance is unmeasured."] if seeds == 1 and not by_seed else []
    shown = splits[0] if len(splits) == 1 else split or "test"
    title = f"{record.name}: {'mean of the test sets' if split in means else shown}"
    lines = [list(line) for line in zip(*columns.values(), strict=True)]
    if table:
        facts = dict.fromkeys(
            text for model in record.finals for text in model.notes.get(table, [])
        )
        return Table(f"{table} ({title})", list(columns), lines, len(labels), list(facts))
    return Table(title, list(columns), lines, len(labels), notes + _notes(record, rows))


def _notes(record: SweepRecord, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    notes = []
    for name, metric in record.metrics.items():
        values = [row[name] for row in rows if row[name] is not None]
        if metric.footnote and values:
            ends = dict.fromkeys(number([end(values)], metric) for end in (min, max))
            notes.append(f"{metric.label}: {' to '.join(ends)}.")
    for trial in record.trials:
        if trial.winner:
            notes.append(f"Search for {trial.cell}: {describe_params(trial.params)} won.")
    facts = (
        (topic, text) for m in record.finals for topic, texts in m.notes.items() for text in texts
    )
    for topic, text in dict.fromkeys(facts):
        metric_name = topic.removesuffix("_signature")
        apart = topic == "warning" or any(m.table == topic for m in record.metrics.values())
        if not apart and (metric_name == topic or metric_name in record.metrics):
            notes.append(f"{topic.replace('_', ' ')}: {text}")
    return notes + list(incomplete(record))


def incomplete(record: SweepRecord) -> Iterable[str]:
    """What a reader must know before taking the rows for the whole sweep."""
    for cell in record.cells:
        if cell.state != "done":
            yield f"Incomplete: {cell.name}: {cell.message or f'still {cell.state}'}"
    yield from (f"Warning: {warning}" for warning in record.warnings)


def trials_table(record: SweepRecord) -> Table:
    columns = _columns(record)
    lines = []
    for row in trial_rows(record):
        marks = [name for name in ("winner", "pareto") if row[name]]
        state = "infeasible" if row["state"] == "done" and not row["feasible"] else row["state"]
        labels = [
            row["cell"],
            row["model"],
            describe_params(row["params"]),
            ", ".join(marks) or state,
        ]
        numbers = [number([row[name]], metric) for name, metric in columns.items()]
        lines.append([*labels, str(row["trial"]), *numbers])
    header = ["Cell", "Model", "Values", "State", "Trial", *(m.label for m in columns.values())]
    goals = ", ".join(f"{direction} {name}" for name, direction in record.objectives.items())
    notes = [f"Objectives: {goals}." if goals else "This sweep has no search."]
    notes += [f"Trial {t.trial} of {t.cell}: {t.error}" for t in record.trials if t.error]
    notes += incomplete(record)
    return Table(f"{record.name}: search trials, on validation data", header, lines, 4, notes)
