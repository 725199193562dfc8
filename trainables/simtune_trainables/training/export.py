"""A model as a folder of its own: safetensors, vocabulary and settings, and no pickle."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from simtune.recipe import InputError
from simtune.stored import Home, stage_checkpoints
from simtune_trainables.formats import MODEL_FILE, current_format, write_record
from simtune_trainables.models.folder import Description, languages_of, locate_model
from simtune_trainables.models.model import open_model, open_named
from simtune_trainables.models.usage import usage_of
from simtune_trainables.training.checkpoint import before_kept, student_weights


def export_model(
    model: str, folder: Path, average: int = 0, home: Home = None, test_policy: str | None = None
) -> None:
    """Into an empty folder. `average` counts checkpoints back from the one that was scored."""
    source = locate_model(model, home)
    description = Description.open(source).record
    usage = open_named(model, home, test_policy).usage if test_policy else usage_of(model, home)
    if average > 1:
        earlier = before_kept(stage_checkpoints(model, home))[: average - 1]
        if len(earlier) < average - 1:
            raise InputError(
                f"--average {average}: this model kept only {len(earlier) + 1} of its checkpoints "
                f"up to the one that was scored; set train.keep_last to {average}, validate that "
                "often before it, and run its sweep with --rerun"
            )
        _write_mean(source, earlier, folder)
    else:
        shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if languages := languages_of(model, home):
        description["languages"] = languages
    origin = {"format": current_format(), "id": model, "averaged_checkpoints": average}
    write_record(folder / MODEL_FILE, description | origin, indent=2)
    usage.save(folder)


def _write_mean(source: Path, earlier: Sequence[Path], folder: Path) -> None:
    model = open_model(source, torch.device("cpu"))
    totals = {name: w.double() for name, w in model.translator.state_dict().items()}
    for weights in map(student_weights, earlier):
        for name, total in totals.items():
            total += weights[name]
    model.translator.load_state_dict({n: t / (len(earlier) + 1) for n, t in totals.items()})
    model.save(folder)
