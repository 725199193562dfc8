"""Hyperparameter search and ablations for machine translation that hallucinates less."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from simtune.errors import InputError, StoreError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["IncompleteSweep", "InputError", "StoreError", "results", "run"]


class IncompleteSweep(Exception):
    """Some cell has no result. `results` still gives those of the others."""


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    *,
    home: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    ray: bool = True,
    address: str | None = None,
    rerun: Sequence[str] = (),
    fail_fast: bool = False,
) -> pd.DataFrame:
    """Run or resume a sweep as `simtune run` does, and return its results.

    `sweep` is a file, the name of a shipped sweep, or a mapping with a sweep file's content.
    Each of `overrides` is a `KEY=VALUE`, as for `--set`, and `address` is that of a running Ray.
    """
    from rich.console import Console

    from simtune.runner.failures import FirstFailure
    from simtune.runner.run import run_sweep
    from simtune.runner.streams import lasting_output
    from simtune.store.store import Store
    from simtune.sweep.load import Sweep

    first = FirstFailure(fail_fast, keep=True)
    with lasting_output():
        loaded = Sweep(sweep, overrides, home=home)
        record = run_sweep(loaded, Store(home), ray, rerun, Console(stderr=True), address, first)
    if first.stopped_by or record.state != "done":
        cells = "\n".join(f"{c.name}: {c.message}" for c in record.cells if c.message)
        # With the stage's own traceback, a debugger opens at the line that failed.
        frames = first.error.__traceback__ if first.error else None
        raise IncompleteSweep(first.stopped_by or cells).with_traceback(frames)
    return results(record.name, home=home, latest=True)


def results(
    name: str,
    *,
    home: str | os.PathLike[str] | None = None,
    trials: bool = False,
    latest: bool = False,
    groups: bool = False,
    sentences: bool = False,
    verdicts: bool = False,
) -> pd.DataFrame:
    """The rows of `simtune results NAME --json`, with a column `params.KEY` for each param.

    `trials`, `groups`, `sentences` and `verdicts` give the rows of the options with those names.
    With `latest` they are those of its latest run, even if that had overrides.
    """
    import pandas as pd

    from simtune import stored
    from simtune.comparing.by_sentence import sentence_rows
    from simtune.comparing.groups import breakdowns_of, group_rows
    from simtune.comparing.sentences import Sentences
    from simtune.installed import registered

    if trials + sentences + (groups or verdicts) > 1:
        raise InputError("only groups and verdicts go together; ask for the others one at a time")
    record = stored.read_sweep(name, home, latest)
    if missing := [cell.name for cell in record.cells if cell.state != "done"]:
        warnings.warn(f"{name} is incomplete: {'; '.join(missing)}", stacklevel=2)
    if verdicts:
        views = registered("views")
        rows = views["group_differences" if groups else "verdicts"].load()(record, home)
    elif groups:
        rows = group_rows(breakdowns_of(record, None, home))
    elif sentences:
        rows = sentence_rows(record, Sentences(home))
    else:
        rows = stored.trial_rows(record) if trials else stored.result_rows(record)
    return pd.DataFrame(map(stored.with_param_columns, rows))
