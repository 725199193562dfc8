"""A model as a folder of its own: safetensors, vocabulary and settings, and no pickle."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simtune._shared import updating_folder
from simtune.recipe import InputError
from simtune.stored import Home, stage_checkpoints, stage_output
from simtune_trainables.data.vocabulary import FOLDER
from simtune_trainables.formats import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MODEL_FILE,
    WEIGHTS_FILE,
    current_format,
    read_record,
    write_record,
)
from simtune_trainables.huggingface.origin import gather
from simtune_trainables.models.folder import CARD_FILE, HIDDEN, Description, languages_of
from simtune_trainables.models.model import Model, open_described, open_named
from simtune_trainables.models.usage import usage_of
from simtune_trainables.training.checkpoint import (
    before_kept,
    changing,
    load_changing,
    student_weights,
)

_CPU = torch.device("cpu")


@contextlib.contextmanager
def writing_export(folder: Path, home: Home) -> Iterator[Path]:
    """Fills a new or empty folder, or replaces an earlier export that could be made again."""
    if folder.is_dir() and any(not each.name.startswith(HIDDEN) for each in folder.iterdir()):
        _check_replaceable(folder, home)

    def unlisted(earlier: Path) -> set[Path]:
        """An export that does not list its files has no card."""
        again = (earlier / file.relative_to(draft) for file in draft.rglob("*"))
        files = {*again, earlier / WEIGHTS_FILE, *earlier.glob(f"{FOLDER}/*.pieces")}
        return {file for file in files if file.is_file() and file.name != CARD_FILE}

    with updating_folder(folder, unlisted) as draft:
        yield draft


def _check_replaceable(folder: Path, home: Home) -> None:
    record = read_record(folder / MODEL_FILE) if (folder / MODEL_FILE).is_file() else {}
    if "averaged_checkpoints" not in record:
        raise InputError(f"{folder} is not empty; name a new folder")
    try:
        stage_output(record["id"], home)
    except InputError:
        raise InputError(
            f"{folder} holds a model that this store lacks, and may be its only copy; remove the "
            "folder, or name a new one"
        ) from None


def export_model(
    model: str,
    folder: Path,
    average: int = 0,
    home: Home = None,
    test_policy: str | Mapping[str, Any] | None = None,
) -> None:
    """Into an empty folder. `average` counts checkpoints back from the one that was scored."""
    source = Description.of_named(model, home)
    usage = open_named(model, home, test_policy).usage if test_policy else usage_of(model, home)
    if source.base or average > 1:
        _averaged(source, _earlier(model, average, home)).save(folder)
    else:
        gather(source.files(), folder)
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
