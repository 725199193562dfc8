"""How long a run would take on this machine, and what that estimate rests on."""

import os
import sys
from typing import Any

from simtune.runner.rehearsal import rehearse
from simtune.scheduling.estimate import seconds_left
from simtune.scheduling.forecast import Forecast
from simtune.scheduling.scheduler import Scheduler
from simtune.sweep.resources import Need

_SECONDS_TO_START_AND_END = 14
"""Ray, the workers' libraries, MLflow and the report."""


def time_needed(forecast: Forecast, refusal: str | None) -> dict[str, Any]:
    """Stages without a history are rehearsed, unless `refusal` says why not."""
    scheduler, timings = forecast.scheduler, forecast.scheduler.timings
    tasks, slots = [e.task for e in forecast.remaining(most=True).entries], _slots(scheduler)
    new = list(
        {timings.likeness(task): task for task in tasks if not timings.history(task)}.values()
    )
    reason = refusal
    if not refusal and (willing := [task for task in new if task.stage.cost.rehearse]):
        print("Timing a few updates; --no-timing skips this.", file=sys.stderr)
        reason = rehearse(willing, scheduler)
    unknown = [task for task in new if not timings.known(task)]
    kinds = ", ".join(dict.fromkeys(task.stage.kind for task in unknown))
    reason = reason or "the recipe has no way to time them"
    basis = {
        "history": any(map(timings.history, tasks)),
        "timed": timings.rehearsed,
        "guess": unknown,
    }
    least, most = (seconds_left(forecast, slots, most) for most in (False, True))
    # Another training of its kind may have had a far smaller model.
    if least is None or most is None or any(task.stage.training for task in unknown):
        least = most = None
    elif tasks:
        least, most = least + _SECONDS_TO_START_AND_END, most + _SECONDS_TO_START_AND_END
    return {
        "seconds": least,
        "most_seconds": most,
        "parallel": slots,
        "basis": [name for name, used in basis.items() if used and least],
        "obstacle": f"Some stages ({kinds}) have no history, and {reason}." if unknown else None,
    }


def _slots(scheduler: Scheduler) -> int:
    """As many as this machine holds with one GPU, or as the last run had if that is more."""
    sweep = scheduler.sweep
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    here = Need(cpus, 1).holds(sweep.training_need._replace(memory=0))
    return sweep.file.resources.parallel or max(here, scheduler.slots)
