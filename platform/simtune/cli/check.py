"""`simtune check`"""

import contextlib
import math
import signal
import sys
from typing import TYPE_CHECKING, Any, TextIO

from simtune.cli.options import HomeOption, JsonOption, SetOption, SweepArgument, print_json
from simtune.errors import StageError
from simtune.runner.wording import counted

if TYPE_CHECKING:
    from simtune.runner.check import Checked


def check(
    sweep: SweepArgument,
    home: HomeOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find a mistake in seconds: try each kind of cell for two updates, and store nothing."""
    from simtune.runner.cases import cases
    from simtune.runner.check import check_cases
    from simtune.search.layout import Layout
    from simtune.store.store import Store
    from simtune.sweep.load import Sweep

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its files are removed
    out, done = sys.stderr if as_json else sys.stdout, []
    # A user's code may print.
    with contextlib.redirect_stdout(sys.stderr):
        loaded = Sweep(sweep, overrides or (), home=home)
        layout = Layout(loaded)
        for warning in layout.warnings:
            print(f"warning: {warning}")
        chosen = cases(loaded, layout)
        print(f"Checking {loaded.name} in {counted(len(chosen), 'case')}.", file=out, flush=True)
        for checked in check_cases(chosen, loaded, Store(home)):
            _print(checked, out)
            done.append(checked)
    if as_json:
        print_json({"name": loaded.name, "cases": list(map(_as_json, done))})
    if done and (mistake := done[-1].mistake):
        print(mistake.traceback, end="", file=sys.stderr)
        raise StageError(
            f"{mistake.stage} of {done[-1].case.name}: {mistake.message}"
        ) from mistake.error
    for note in dict.fromkeys(note for checked in done for note in checked.notes):
        print(f"note: {note}", file=out)
    if skipped := dict.fromkeys(kind for checked in done for kind in checked.skipped):
        print(
            f"warning: not checked: {', '.join(skipped)}. A training was stopped before its end, "
            "so it left no result. To check what follows it, give that Stage a `check` function.",
            file=sys.stderr,
        )
    print("Found no mistake. Nothing was stored.", file=out)


def _state(checked: "Checked") -> str:
    return "failed" if checked.mistake else "partly" if checked.skipped else "ok"


def _print(checked: "Checked", out: TextIO) -> None:
    stored = f" (with {counted(len(checked.stored), 'stored model')})" * bool(checked.stored)
    print(f"  {_state(checked):6}  {checked.case.name}{stored}", file=out)
    if checked.metrics and not checked.mistake:
        values = (f"{name.removeprefix('train/')} {v:.3g}" for name, v in checked.metrics.items())
        print(f"{'':10}{', '.join(values)}", file=out)
    out.flush()


def _as_json(checked: "Checked") -> dict[str, Any]:
    case, mistake = checked.case, checked.mistake
    return {
        "cell": case.cell,
        "params": dict(case.params),
        "trial": case.trial,
        "state": _state(checked),
        "built": checked.built,
        "stored": checked.stored,
        "skipped": checked.skipped,
        "metrics": {name: v if math.isfinite(v) else None for name, v in checked.metrics.items()},
        "error": mistake
        and {"stage": mistake.stage, "message": mistake.message, "traceback": mistake.traceback},
    }
