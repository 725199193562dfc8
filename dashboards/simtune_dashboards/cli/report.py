"""`simtune report`"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import AddressOption, HomeOption, LatestOption, reach
from simtune_dashboards.cli.reading import shown_sweep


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
        float | None, typer.Option(help="The AL of the heat maps and the ablation tables.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="One test set, or valid. Default: the test sets' mean.")
    ] = None,
    columns: Annotated[
        str,
        typer.Option(metavar="A,B", help="The metrics in tables and heat maps, such as bleu,hr."),
    ] = "",
    public: Annotated[
        bool, typer.Option("--public", help="A small page to publish, without your sentences.")
    ] = False,
    no_mlflow: Annotated[bool, typer.Option("--no-mlflow", help="Log nothing to MLflow.")] = False,
    latest: LatestOption = False,
    home: HomeOption = None,
    address: AddressOption = None,
) -> None:
    """Write one HTML file with verdicts, figures, tables and the sentences behind them."""
    from simtune import StoreError
    from simtune._shared import normal_name, updating_folder, writing_file
    from simtune.comparing.curves import check_latency
    from simtune.stored import attach
    from simtune_dashboards.naming import stem_of
    from simtune_dashboards.report import index
    from simtune_dashboards.report.attachments import write_page_and_table
    from simtune_dashboards.report.content import Content
    from simtune_dashboards.report.page import is_report, render_page, render_public_page
    from simtune_dashboards.report.paper import write_paper
    from simtune_dashboards.report.unlisted import paper_files

    check_latency(latency)
    home = reach(address, home, "scores", names)
    no_mlflow = no_mlflow or public or bool(address)  # a public page would replace the whole one
    records = [shown_sweep(name, home, latest) for name in dict.fromkeys(map(normal_name, names))]
    chosen = list(dict.fromkeys(filter(None, map(str.strip, columns.split(",")))))
    stem = stem_of(record.name for record in records)
    path = output or Path(f"{stem}.html")
    # Where a file system ignores case, another sweep's report can have the same default name.
    with writing_file(path, is_report(None if output else records)) as draft:
        content = Content(records, split, latency, home, chosen)
        page = render_public_page(content) if public else render_page(content)
        draft.write_text(page, encoding="utf-8")
    print(f"Wrote {path}")
    if no_mlflow and not paper:
        return
    with tempfile.TemporaryDirectory() as scratch:
        # A comparison of sweeps must not replace the first one's own report.
        folder = Path(scratch, stem if len(records) > 1 else "")
        write_paper(content, folder)
        if paper:
            with updating_folder(paper, paper_files) as draft:
                shutil.copytree(folder, draft, dirs_exist_ok=True)
            print(f"Wrote {paper}; start with {paper / index.FILE}")
        write_page_and_table(content, page, folder)
        try:
            problem = None if no_mlflow else attach(records, Path(scratch), home)
        except (OSError, StoreError) as error:
            # The report is written by now, so a store that takes no copy of it fails nothing.
            why = getattr(error, "strerror", None) or error
            problem = f"the store took no copy for MLflow ({why}); --no-mlflow leaves that step out"
    if problem:
        print(f"warning: {problem}", file=sys.stderr)
