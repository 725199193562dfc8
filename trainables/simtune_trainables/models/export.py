"""A model as a folder of its own: safetensors, vocabulary and settings, and no pickle."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from simtune_trainables.models.any import open_model
from simtune_trainables.models.folder import FORMAT, MODEL_FILE, WEIGHTS_FILE, read_description


def export_model(
    model: Path,
    folder: Path,
    checkpoints: Sequence[Path],
    model_id: str,
    languages: Sequence[str] | None = None,
) -> None:
    """With `checkpoints`, the weights are the mean of the student's in those."""
    if checkpoints:
        opened = open_model(model, torch.device("cpu"))
        final = opened.translator.state_dict()
        totals = {name: torch.zeros(w.shape, dtype=torch.float64) for name, w in final.items()}
        for checkpoint in checkpoints:
            saved = load_file(checkpoint / WEIGHTS_FILE)
            for name, total in totals.items():
                total += saved[f"student.{name}"]
        opened.translator.load_state_dict({n: t / len(checkpoints) for n, t in totals.items()})
        folder.mkdir(parents=True, exist_ok=True)
        opened.save(folder)
    else:
        shutil.copytree(model, folder, dirs_exist_ok=True)
    origin = {"format": FORMAT, "id": model_id, "averaged_checkpoints": len(checkpoints)}
    about = read_description(model) | ({"languages": languages} if languages else {})
    (folder / MODEL_FILE).write_text(json.dumps(about | origin, indent=2))
