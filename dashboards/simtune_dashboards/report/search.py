"""What a sweep cost, what failed, and what each searched layer was worth."""

import collections
import statistics

from simtune.stored import Home, SweepRecord, stage_costs
from simtune_dashboards.studies import space_of
from simtune_dashboards.tables import UNDEFINED, Table, describe_value, incomplete, number


def cost_table(record: SweepRecord, home: Home) -> Table:
    costs = stage_costs(record, home)
    groups = {
        kind: [c for c in costs if c.kind == kind] for kind in sorted({c.kind for c in costs})
    }
    rows = [
        [
            kind,
            str(len(own)),
            str(sum(cost.failure is not None for cost in own)),
            f"{sum(cost.seconds for cost in own) / 60:.1f}",
            f"{sum(cost.cpu_seconds or 0 for cost in own) / 60:.1f}",
            f"{sum(cost.seconds * cost.cpus for cost in own) / 3600:.2f}",
            f"{sum(cost.seconds * cost.gpus for cost in own) / 3600:.2f}",
        ]
        for kind, own in (groups | {"total": costs}).items()
    ]
    notes = [
        "Every attempt at a stage that this sweep needs, also where another sweep made it.",
        "CPU minutes are those that finished attempts used. Hours are those reserved.",
    ]
    if states := collections.Counter(trial.state for trial in record.trials):
        notes.append(f"Search trials: {', '.join(f'{n} {state}' for state, n in states.items())}.")
    failures = collections.Counter((cost.kind, cost.failure) for cost in costs if cost.failure)
    notes += [f"{kind} failed {count}×: {message}" for (kind, message), count in failures.items()]
    header = ["Stage", "Attempts", "Failed", "Minutes", "CPU minutes", "Core hours", "GPU hours"]
    return Table(
        f"{record.name}: cost and failures", header, rows, 1, [*notes, *incomplete(record)]
    )


def layers_table(record: SweepRecord) -> Table | None:
    """For each item of a searched subset, the trials that had it beside those that did not."""
    rows = []
    for cell in dict.fromkeys(trial.cell for trial in record.trials):
        done = [trial for trial in record.trials if trial.cell == cell and trial.state == "done"]
        for key, written in space_of(record.sweep["search"]["space"]):
            for item in written.get("subset") or () if done and key in done[0].params else ():
                groups = [
                    [t for t in done if (item in t.params[key]) is has] for has in (True, False)
                ]
                means = [
                    number(
                        [statistics.fmean(t.valid[name] or 0 for t in group)], record.metrics[name]
                    )
                    if group
                    else UNDEFINED
                    for name in record.objectives
                    for group in groups
                ]
                rows.append(
                    [cell, f"{key}: {describe_value(item)}", *(str(len(g)) for g in groups), *means]
                )
    labels = ["Trials", *(record.metrics[name].label for name in record.objectives)]
    header = [
        "Cell",
        "Layer",
        *(f"{label} {side}" for label in labels for side in ("with", "without")),
    ]
    note = "Means on validation data. Trials differ in other settings too, so these are only leads."
    return (
        Table(f"{record.name}: the effect of each layer", header, rows, 2, [note]) if rows else None
    )
