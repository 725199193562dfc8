"""`simtune bundle` and `simtune reproduce`"""

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simtune.cli.options import (
    HomeOption,
    JsonOption,
    LatestOption,
    SetOption,
    command_line,
    print_json,
)
from simtune.cli.run import JoinOption, NoRayOption, run_and_report
from simtune.runner.wording import counted

if TYPE_CHECKING:
    from simtune.sharing.checking import ModelOutcome, Outcome

_MOST_SCORES = 5


def bundle(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A sweep's name, or a model's id from `results`.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    variant: Annotated[str | None, typer.Option(help="Only this variant or cell.")] = None,
    seed: Annotated[int | None, typer.Option(help="Only this seed.")] = None,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Give the data's checksums, and not the data.")
    ] = False,
    latest: LatestOption = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a folder from which `simtune reproduce` builds the same results elsewhere."""
    from rich.filesize import decimal

    from simtune.sharing.bundling import write_bundle
    from simtune.sharing.choice import chosen_models
    from simtune.store.store import Store

    store = Store(home)
    record, models, warnings = chosen_models(store, name, variant, seed, latest)
    written = write_bundle(record, models, store, folder, with_data=not no_data)
    ids, data = list(dict.fromkeys(model.id for model in models)), list(written.contents.data)
    warnings += written.warnings
    if as_json:
        print_json({"models": ids, "code": written.modules, "data": data, "warnings": warnings})
        return
    print(f"Wrote {folder}, which reproduces {counted(len(ids), 'model')} of {record.name}.")
    print(f"  code: {', '.join(written.modules) or 'none of your own'}")
    if data:
        size = "only their checksums" if no_data else decimal(written.data_bytes)
        print(f"  data: {counted(len(data), 'file')}, {size}")
    print("To try it, here or elsewhere:")
    print(f"  {command_line('reproduce', str(folder), home='NEW_STORE')}")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def reproduce(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="What `simtune bundle` wrote.")],
    home: HomeOption = None,
    overrides: SetOption = None,
    address: JoinOption = None,
    no_ray: NoRayOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a bundle's sweep and its code, and say whether the models and scores are the same."""
    from simtune.sharing.checking import check_ready, compare
    from simtune.sharing.contents import SWEEP_FILE, read_contents
    from simtune.store.store import Store
    from simtune.sweep.load import Sweep
    from simtune.sweep.packing import use_corpora

    contents, store, loaded = read_contents(folder), Store(home), list[Sweep]()
    for difference in check_ready(contents, folder, store):
        print(f"warning: the results may differ, since {difference}", file=sys.stderr)
    use_corpora(folder.resolve())

    def load(_: Store) -> Sweep:
        loaded.append(Sweep(folder / SWEEP_FILE, overrides or (), home=home))
        return loaded[0]

    try:
        with contextlib.redirect_stdout(sys.stderr):
            run_and_report(load, home, address, [], as_json=False, use_ray=not no_ray)
    except typer.Exit as ending:
        if ending.exit_code not in (0, 1):
            raise
    outcome = compare(contents, folder, store.read_sweep(loaded[0].name, latest=True), store)
    if as_json:
        print_json({"reproduced": outcome.reproduced} | dataclasses.asdict(outcome))
    else:
        _print_outcome(outcome)
    raise typer.Exit(0 if outcome.reproduced else 1)


def _print_outcome(outcome: "Outcome") -> None:
    models = outcome.models
    print()
    for model in models:
        print(f"{model.cell} seed {model.seed}: {_finding(model)}")
        for score in model.differing[:_MOST_SCORES] if model.found else ():
            at = "" if score.latency is None else f" at latency {score.latency:g}"
            found = "missing" if score.found is None else f"{score.found:.10g}"
            print(f"  {score.metric} on {score.split}{at} is {found}, not {score.expected:.10g}")
    if outcome.reproduced:
        scores = counted(sum(model.scores for model in models), "score")
        print(f"\nReproduced: the same ids and scores ({counted(len(models), 'model')}, {scores}).")
    else:
        differing = sum(not model.same for model in models)
        print(
            f"\nNot reproduced: {differing} of {counted(len(models), 'model')} came out otherwise."
        )
        print(f"Likely cause: {outcome.causes[0]}.")
        for cause in outcome.causes[1:]:
            print(f"Also: {cause}.")
    if reused := sum(model.reused for model in models):
        print(
            f"But the store already had {counted(reused, 'model')} from another sweep. To train "
            "all of them anew, give an empty folder as --home."
        )


def _finding(model: "ModelOutcome") -> str:
    if model.found is None:
        return f"no model, in place of {model.expected}"
    if not model.same_files:
        found = f"another model, {model.found} in place of {model.expected}"
    elif model.found != model.expected:
        found = f"the same files under another id, {model.found} in place of {model.expected}"
    else:
        found = f"the same model, {model.found}"
    if model.differing:
        return f"{found}, and {len(model.differing)} of {counted(model.scores, 'score')} differ"
    return f"{found}, and the same scores"
