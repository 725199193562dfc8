"""What a sweep cost, and what failed."""

import collections

from simtune.stored import Home, SweepRecord, stage_costs
from simtune_dashboards.tables import Table, incomplete


def cost_table(record: SweepRecord, home: Home) -> Table:
    costs = stage_costs(record, home)
    kinds = {cost.kind for cost in costs}
    groups = {kind: [c for c in costs if c.kind == kind] for kind in sorted(kinds)}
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
