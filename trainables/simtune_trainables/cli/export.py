"""`simtune export`"""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simtune.cli.options import HomeOption, LatestOption
from simtune_trainables.cli.options import TestPolicyOption

if TYPE_CHECKING:
    from simtune.stored import ModelRecord, SweepRecord

_ID = re.compile(r"[0-9a-f]{10}(-[0-9a-f]+)?")


def export(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A sweep's name, or a model's id from `results`.")
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A new or empty folder, or an earlier export.")
    ],
    variant: Annotated[
        str | None, typer.Option(help="Which variant or cell of the sweep, if it has several.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Which seed of that variant. Default: the first.")
    ] = None,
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
    latest: LatestOption = False,
    home: HomeOption = None,
) -> None:
    """Write a model as a self-contained folder, with a model card and without its teacher."""
    from simtune._shared import writing_folder
    from simtune.recipe import InputError
    from simtune.stored import final_model, find_model, read_sweep
    from simtune_trainables.formats import MODEL_FILE
    from simtune_trainables.models.folder import CARD_FILE

    if evaluations and (average or test_policy or adapter):
        raise InputError("--evaluations are those that sweeps have made; leave the others out")
    if adapter and (average or test_policy):
        raise InputError("--adapter is the one that was scored, as it is; leave the others out")
    scored: tuple[SweepRecord, ModelRecord] | None
    names_a_model = _ID.fullmatch(model) or Path(model, MODEL_FILE).is_file()
    if variant or seed is not None or latest or not names_a_model:
        record = read_sweep(model, home, latest)
        final = final_model(record, variant, seed)
        scored, model, rule = (record, final), final.id, final.settings.get("test_policy")
        print(f"Exporting {final.label} of {record.name}, which is the model {model}")
    else:
        scored, rule = find_model(model, home), None
    if evaluations:
        with writing_folder(folder) as draft:
            logs = _export_evaluations(model, draft, home)
        print(f"Wrote {folder}. SimulEval scores its logs with:")
        for name, options in logs.items():
            print(
                shlex.join(["simuleval", "--score-only", "--output", str(folder / name), *options])
            )
        return
    from simtune_trainables.training.card import write_card
    from simtune_trainables.training.export import export_adapter, export_model, writing_export

    with writing_folder(folder) if adapter else writing_export(folder, home) as draft:
        if adapter:
            export_adapter(model, draft, home)
        else:
            export_model(model, draft, average or 0, home, test_policy or rule)
        write_card(draft, model, scored, average or 0, home)
    print(f"Wrote {folder}. {folder / CARD_FILE} has its scores, and the lines that load it.")
    if caveat := _caveat(model, home):
        print(caveat)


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
