"""The record that a command shows."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simtune.stored import SweepRecord


def shown_sweep(name: str, home: str | None, latest: bool) -> "SweepRecord":
    """Says so if a later run with --set is not the one shown."""
    from simtune.stored import read_sweep
    from simtune_dashboards.tables import overrides_of

    last = read_sweep(name, home, latest=True)
    record = last if latest or not last.overrides else read_sweep(name, home)
    if record.overrides != last.overrides:
        print(
            f"These are the results of {record.name} as its file has it; --latest shows the later "
            f"run with {overrides_of(last)}",
            file=sys.stderr,
        )
    return record
