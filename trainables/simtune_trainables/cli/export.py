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
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Write its adapter alone, for peft, and not merged.")
    ] = False,
    test_policy: TestPolicyOption = None,
    home: HomeOption = None,
) -> None:
    """Write a model as a self-contained folder, without its teacher."""
    from simtune._shared import writing_folder
    from simtune.recipe import InputError

    if evaluations and (average or test_policy or adapter):
        raise InputError("--evaluations are those that sweeps have made; leave the others out")
    if adapter and (average or test_policy):
        raise InputError("--adapter is the one that was scored, as it is; leave the others out")
    logs = {}
    with writing_folder(folder) as draft:
        if evaluations:
            logs = _export_evaluations(model, draft, home)
        else:
            from simtune_trainables.training.export import export_adapter, export_model

            if adapter:
                export_adapter(model, draft, home)
            else:
                export_model(model, draft, average or 0, home, test_policy)
    print(f"Wrote {folder}" + (". SimulEval scores its logs with:" if logs else ""))
    if not evaluations and (caveat := _caveat(model, home)):
        print(caveat)
    for name, options in logs.items():
        print(shlex.join(["simuleval", "--score-only", "--output", str(folder / name), *options]))


def _caveat(model: str, home: str | None) -> str | None:
    from simtune_trainables.models.folder import Description

    described = Description.of_named(model, home)
    if described.kind == "model" or described.policy.type == "offline":
        return None
    return (
        f"It was trained for {described.policy.type}, whose masks transformers does not apply by "
        "itself. To get the outputs that were scored, run the merged model through simtune."
    )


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
