"""`simtune plan`"""

import contextlib
import sys
import tempfile
from typing import Annotated, Any

import typer

from simtune.cli.options import HomeOption, JsonOption, SetOption, SweepArgument, print_json
from simtune.runner.wording import counted, duration

_BASES = {
    "history": "like stages in the store's history",
    "timed": "a few updates that were timed on this machine",
    "guess": "a rough guess for some stages",
}


def plan(
    sweep: SweepArgument,
    home: HomeOption = None,
    overrides: SetOption = None,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Open no data file, and count nothing as done.")
    ] = False,
    timing: Annotated[
        bool | None,
        typer.Option(
            "--timing/--no-timing",
            help="Time a few updates if the store has no history. On, except with --json.",
            show_default=False,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a sweep, and say what running it would train and how long that takes."""
    from simtune.runner.outlook import time_needed
    from simtune.scheduling.changes import kept_and_changed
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
        forecast = Forecast(Scheduler(loaded, layout, store, dry=True))
        summary = forecast.summary() | kept_and_changed(forecast)
        timing = not as_json if timing is None else timing
        refusal = "--no-data opens no data" if no_data else None if timing else "--timing is off"
        summary["time"] = time_needed(forecast, refusal)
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
    _print_kept(summary)
    counts = f"{_span(summary, 'trainings')} trainings, {_span(summary, 'evaluations')} evaluations"
    estimate = " (an estimate, while a search is open)" if summary["estimate"] else ""
    print(f"\nTo run: {counts}{estimate}")
    if summary["stages"]:
        _print_time(summary["time"])
    if (hours := summary["budget_hours_left"]) is not None:
        print(
            f"The budget has {hours:.2g} hours left, and may end the search or added seeds early."
        )
    for warning in summary["warnings"]:
        print(f"warning: {warning}")


def _print_kept(summary: dict[str, Any]) -> None:
    kept, unused = summary["kept_trainings"], summary["unused_models"]
    if kept or unused:
        print(f"\nKept: this sweep uses {counted(kept, 'finished training')} from the store.")
    if unused:
        print(
            f"The store also keeps {counted(unused, 'final model')} from before the change. "
            "If you undo the change, the sweep uses that work again."
        )
    if summary["changes"]:
        print("\nWhy there is work to do")
    for change in summary["changes"]:
        work = "training" if change["trains"] else "only scoring"
        print("\n    ".join([f"  {'; '.join(change['cells'])} ({work}):", *change["causes"]]))


def _print_time(time: dict[str, Any]) -> None:
    if time["seconds"] is None:
        print(f"Time: not known. {time['obstacle']}")
        return
    least, most = duration(time["seconds"]), duration(time["most_seconds"])
    further = f", or up to {most} if the verdicts need all seeds" * (least != most)
    print(f"Time: about {least}{further}, with {counted(time['parallel'], 'stage')} at a time.")
    print(f"  This comes from {', and '.join(_BASES[name] for name in time['basis'])}.")
    if time["obstacle"]:
        print(f"  {time['obstacle']}")


def _span(counts: dict[str, Any], name: str) -> str:
    """From the least to the most, which depends on how many seeds the verdicts need."""
    return " to ".join(map(str, dict.fromkeys([counts[name], counts[f"most_{name}"]])))
