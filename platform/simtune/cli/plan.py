"""`simtune plan`"""

import contextlib
import sys
import tempfile
from typing import Annotated, Any

import typer

from simtune.cli.options import HomeOption, JsonOption, SetOption, SweepArgument, print_json


def plan(
    sweep: SweepArgument,
    home: HomeOption = None,
    overrides: SetOption = None,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Open no data file, and count nothing as done.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check a sweep, and list what running it would train."""
    from simtune.scheduling.forecast import Forecast
    from simtune.scheduling.scheduler import Scheduler
    from simtune.search.layout import Layout
    from simtune.store.store import Store
    from simtune.sweep.load import Sweep
    from simtune.sweep.origin import check_origin

    # A user's module may print as it is imported.
    with contextlib.redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as empty:
        loaded = Sweep(sweep, overrides or (), read_files=not no_data, home=home)
        store = Store(empty if no_data else home)
        layout = Layout(loaded)
        check_origin(loaded, store)
        summary = Forecast(Scheduler(loaded, layout, store, dry=True)).summary()
    if as_json:
        print_json(summary)
    else:
        _print(summary)


def _print(summary: dict[str, Any]) -> None:
    print(f"Sweep {summary['name']}")
    if summary["data"]:
        print("\n  ".join(["\nData", *summary["data"]]))
    for study in summary["studies"]:
        print(f"\nSearch for {'; '.join(study['cells'])}")
        print(f"  over {', '.join(study['space'])}")
        for constraint in study["constraints"]:
            print(f"  with {constraint}")
        print(f"  {study['trials_done']} trials done, {study['trials_to_run']} to run")
    print("\nFinal models")
    width = max(len(cell["name"]) for cell in summary["cells"])
    for cell in summary["cells"]:
        searched = f", with the winner's {', '.join(cell['inherits'])}" if cell["inherits"] else ""
        done = f"{cell['seeds_done']} of {_span(cell, 'seeds')} seeds done"
        print(f"  {cell['name']:{width}}  {done}{searched}")
    counts = f"{_span(summary, 'trainings')} trainings, {_span(summary, 'evaluations')} evaluations"
    estimate = " (an estimate, while a search is open)" if summary["estimate"] else ""
    print(f"\nTo run: {counts}{estimate}")
    if (hours := summary["budget_hours_left"]) is not None:
        print(
            f"The budget has {hours:.2g} hours left, and may end the search or added seeds early."
        )
    for warning in summary["warnings"]:
        print(f"warning: {warning}")


def _span(counts: dict[str, Any], name: str) -> str:
    """From the least to the most, which depends on how many seeds the verdicts need."""
    return " to ".join(map(str, dict.fromkeys([counts[name], counts[f"most_{name}"]])))
