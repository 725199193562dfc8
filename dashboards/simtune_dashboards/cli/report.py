"""`simtune report`"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption


def report(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Sweeps. The first has the baseline.")
    ],
    output: Annotated[Path | None, typer.Option(help="The HTML file. Default: NAME.html.")] = None,
    paper: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, metavar="DIR", help="Also write figures, tables and studies."
        ),
    ] = None,
    latency: Annotated[
        float | None, typer.Option(help="The AL of the ablation and component tables.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="One test set, or valid. Default: the test sets' mean.")
    ] = None,
    no_mlflow: Annotated[bool, typer.Option("--no-mlflow", help="Log nothing to MLflow.")] = False,
    home: HomeOption = None,
) -> None:
    """Write one HTML file with verdicts, figures, tables and the sentences behind them."""
    from simtune.recipe import InputError
    from simtune.stored import attach, read_sweep
    from simtune_dashboards.curves import check_latency, check_split
    from simtune_dashboards.report.content import gather
    from simtune_dashboards.report.page import render_page
    from simtune_dashboards.report.paper import write_paper

    check_latency(latency)
    records = [read_sweep(name, home) for name in dict.fromkeys(names)]
    for record in records:
        check_split(record, split)
    stem = "+".join(record.name for record in records)[:200]
    path = output or Path(f"{stem}.html")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--output {path}: name a file in a folder that exists")
    content = gather(records, split, latency, home)
    path.write_text(render_page(content), encoding="utf-8")
    print(f"Wrote {path}")
    if no_mlflow and not paper:
        return
    with tempfile.TemporaryDirectory() as scratch:
        # A comparison of sweeps must not replace the first one's own report.
        folder = Path(scratch, stem if len(records) > 1 else "")
        write_paper(content, folder)
        if paper:
            shutil.copytree(folder, paper, dirs_exist_ok=True)
            print(f"Wrote {paper}")
        shutil.copyfile(path, folder / "report.html")
        if not no_mlflow and (problem := attach(records[0], Path(scratch), home)):
            print(f"warning: {problem}", file=sys.stderr)
