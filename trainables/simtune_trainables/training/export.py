"""A model as a folder of its own: safetensors, vocabulary and settings, and no pickle."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from simtune.recipe import InputError
from simtune.stored import Home, stage_checkpoints
from simtune_trainables.formats import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MODEL_FILE,
    current_format,
    write_record,
)
from simtune_trainables.models.folder import Description, languages_of
from simtune_trainables.models.model import Model, open_described, open_named
from simtune_trainables.models.usage import usage_of
from simtune_trainables.training.checkpoint import (
    before_kept,
    changing,
    load_changing,
    student_weights,
)

_CPU = torch.device("cpu")


def export_model(
    model: str,
    folder: Path,
    average: int = 0,
    home: Home = None,
    test_policy: str | None = None,
) -> None:
    """Into an empty folder. `average` counts checkpoints back from the one that was scored."""
    source = Description.of_named(model, home)
    usage = open_named(model, home, test_policy).usage if test_policy else usage_of(model, home)
    if source.base or average > 1:
        _averaged(source, _earlier(model, average, home)).save(folder)
    else:
        shutil.copytree(source.folder, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    description = Description.open(folder).record
    if languages := languages_of(model, home):
        description["languages"] = languages
    origin = {"format": current_format(), "id": model, "averaged_checkpoints": average}
    write_record(folder / MODEL_FILE, description | origin, indent=2)
    usage.save(folder)


def export_adapter(model: str, folder: Path, home: Home = None) -> None:
    """As peft saves one, with the name of its base if that came from the hub."""
    source = Description.of_named(model, home)
    if not (source.has_adapter and source.base):
        raise InputError(f"--adapter: {model} was trained without one; leave the option out")
    if source.base.base:
        raise InputError(
            f"--adapter: the base of {model} has changes of its own, without which the adapter is "
            "of no use; leave the option out, to export both merged"
        )
    shutil.copyfile(source.folder / ADAPTER_WEIGHTS, folder / ADAPTER_WEIGHTS)
    # A base that was fine-tuned here still names the model that it began as.
    named = {} if "policy" in source.base.record else source.section
    base = {"base_model_name_or_path": named.get("name"), "revision": named.get("revision")}
    config = json.loads((source.folder / ADAPTER_CONFIG).read_bytes())
    (folder / ADAPTER_CONFIG).write_text(json.dumps(config | base, indent=2))


def _earlier(model: str, average: int, home: Home) -> list[Path]:
    earlier = before_kept(stage_checkpoints(model, home))[: average - 1] if average > 1 else []
    if len(earlier) < average - 1:
        raise InputError(
            f"--average {average}: this model kept only {len(earlier) + 1} of its checkpoints "
            f"up to the one that was scored; set train.keep_last to {average}, validate that "
            "often before it, and run its sweep with --rerun"
        )
    return earlier


def _averaged(source: Description, earlier: Sequence[Path]) -> Model:
    """With an adapter, the mean is that of the merged weights, and not of the two factors."""
    model = open_described(source, _CPU)
    totals = {name: weights.double() for name, weights in changing(model.translator).items()}
    for checkpoint in earlier:
        weights = _weights_at(source, checkpoint)
        for name, total in totals.items():
            total += weights[name]
    load_changing(model.translator, {n: t / (len(earlier) + 1) for n, t in totals.items()})
    return model


def _weights_at(source: Description, checkpoint: Path) -> dict[str, Tensor]:
    if not (source.base and source.has_adapter):
        return student_weights(checkpoint)
    from simtune_trainables.models.lora import Lora

    translator = open_described(source.base, _CPU).under(source.policy).translator
    lora = Lora.open(translator.network, source.folder)
    load_changing(translator, student_weights(checkpoint))
    lora.merge()
    return changing(translator)
