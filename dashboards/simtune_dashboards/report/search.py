"""What each searched layer was worth."""

import collections

from simtune.stored import SweepRecord
from simtune_dashboards.tables import Table, describe_value, number


def layers_table(record: SweepRecord) -> Table | None:
    """For each item of a searched subset, the trials that had it beside those that did not."""
    rows, cells = [], collections.defaultdict(list)
    for trial in record.trials:
        if trial.state == "done":
            cells[trial.cell].append(trial)
    for cell, done in cells.items():
        for key, dimension in record.space.items():
            for item in dimension.items if key in done[0].params else ():
                groups = [
                    [t for t in done if (item in t.params[key]) is has] for has in (True, False)
                ]
                means = [
                    number([t.valid[name] for t in group], record.metrics[name], spread=False)
                    for name in record.objectives
                    for group in groups
                ]
                rows.append(
                    [cell, f"{key}: {describe_value(item)}", *(str(len(g)) for g in groups), *means]
                )
    labels = ["Trials", *(record.metrics[name].label for name in record.objectives)]
    sides = [f"{label} {side}" for label in labels for side in ("with", "without")]
    note = "Means on validation data. Trials differ in other settings too, so these are only leads."
    title = f"{record.name}: the effect of each layer"
    return Table(title, ["Cell", "Layer", *sides], rows, 2, [note]) if rows else None
