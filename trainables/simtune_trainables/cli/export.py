"""`simtune export`"""

from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model's id, from `results`.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    average: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Average the last N checkpoints.")
    ] = None,
    evaluations: Annotated[
        bool,
        typer.Option("--evaluations", help="Write its evaluations instead, as SimulEval logs."),
    ] = False,
    home: HomeOption = None,
) -> None:
    """Write a model as a self-contained folder, without its teacher."""
    from simtune.recipe import InputError

    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; name a new folder")
    if evaluations and average:
        raise InputError("--evaluations are those of the final weights; leave --average out")
    if evaluations:
        _export_evaluations(model, folder, home)
    else:
        _export_model(model, folder, average or 0, home)


def _export_model(model: str, folder: Path, average: int, home: str | None) -> None:
    from simtune.recipe import InputError
    from simtune.stored import stage_checkpoints
    from simtune_trainables.models.export import export_model
    from simtune_trainables.models.folder import languages_of, locate_model

    source = locate_model(model, home)
    checkpoints = stage_checkpoints(model, home)[:average] if average else []
    if len(checkpoints) < average:
        raise InputError(
            f"--average {average}: this model kept only {len(checkpoints)} of its checkpoints; "
            f"set train.keep_last to {average}, and run its sweep with --rerun training"
        )
    export_model(source, folder, checkpoints, model, languages_of(model, home))
    print(f"Wrote {folder}")


def _export_evaluations(model: str, folder: Path, home: str | None) -> None:
    from simtune.stored import scored_inputs
    from simtune_trainables.metrics.instances import write_instances
    from simtune_trainables.metrics.stages import stored_system

    for (split, latency), inputs in scored_inputs(model, home).items():
        name = split.replace("/", "_") + ("" if latency is None else f"-{latency:g}")
        write_instances(folder / name, stored_system(inputs))
        print(f"Wrote {folder / name / 'instances.log'}")
