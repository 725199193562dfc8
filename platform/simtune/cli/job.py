"""What the script that `simtune submit` writes runs, on the cluster."""

import contextlib
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from simtune.cli.options import HomeOption, JsonOption, SetOption
from simtune.cli.run import FailFastOption, RerunOption, run_and_report


def packed_app(
    content: Mapping[str, Any],
    packed_rerun: list[str],
    seen_as: str | None,
    slurm: bool,
    packed_fail_fast: bool,
) -> typer.Typer:
    """`seen_as` is the home that leads to this run's store from where it was submitted."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.command()
    def run(
        address: Annotated[str, typer.Option(help="The head's HOST:PORT.")] = "auto",
        home: HomeOption = None,
        overrides: SetOption = None,
        rerun: RerunOption = None,
        fail_fast: FailFastOption = False,
        as_json: JsonOption = False,
    ) -> None:
        """Run or resume the sweep that this script holds."""
        from simtune.engine import cluster, slurm_job
        from simtune.sweep.packing import PackedSweep, unpack

        packed = PackedSweep.model_validate(content)
        there = None if home else seen_as
        home, rerun = home or packed.home, [*packed_rerun, *(rerun or ())]
        print(f"Running {packed.file} as it was at {packed.packed}", file=sys.stderr)
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="simtune-")))
            if slurm:
                stack.enter_context(slurm_job.requeued_at_time_limit(home, packed.name))
            run_and_report(
                lambda store: unpack(packed, store, scratch, overrides or ()),
                home,
                address=cluster.ALLOCATION if slurm else address,
                # The store remembers a --rerun that was cut short.
                rerun=[] if slurm and slurm_job.was_requeued() else rerun,
                as_json=as_json,
                seen_as=there,
                fail_fast=fail_fast or packed_fail_fast,
            )

    return app
