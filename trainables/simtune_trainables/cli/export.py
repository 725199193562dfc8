"""`simtune export`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from simtune.cli.options import HomeOption
from simtune_trainables.cli.options import TestPolicyOption


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model's id, from `results`.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    average: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Average N checkpoints, ending at the scored one."),
    ] = None,
    evaluations: Annotated[
        bool,
        typer.Option("--evaluations", help="Write its evaluations instead, as SimulEval logs."),
    ] = False,
    test_policy: TestPolicyOption = None,
    home: HomeOption = None,
) -> None:
    """Write a model as a self-contained folder, without its teacher."""
    from simtune._shared import writing_folder
    from simtune.recipe import InputError

    if evaluations and (average or test_policy):
        raise InputError("--evaluations are those that sweeps have made; leave the others out")
    with writing_folder(folder) as draft:
        if evaluations:
            logs = _export_evaluations(model, draft, home)
        else:
            from simtune_trainables.training.export import export_model

            export_model(model, draft, average or 0, home, test_policy)
            logs = {}
    print(f"Wrote {folder}" + (". SimulEval scores its logs with:" if logs else ""))
    for name, options in logs.items():
        print(shlex.join(["simuleval", "--score-only", "--output", str(folder / name), *options]))


def _export_evaluations(model: str, folder: Path, home: str | None) -> dict[str, list[str]]:
    """Each log's folder, and the options that SimulEval needs for it."""
    from simtune._shared import file_name
    from simtune.stored import scored_inputs
    from simtune_trainables.metrics.instances import write_instances
    from simtune_trainables.metrics.stages import stored_system

    logs = {}
    # A model's rows all have a latency or all lack one, so the ending cannot be part of a name.
    for (split, latency), inputs in scored_inputs(model, home).items():
        name = file_name(split) + ("" if latency is None else f"-{latency}".removesuffix(".0"))
        logs[name] = write_instances(folder / name, stored_system(inputs))
    return logs
