"""A model as a folder of its own: safetensors, vocabulary and settings, and no pickle."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file, save_file

from simtune_trainables.models.translator import FORMAT, MODEL_FILE, WEIGHTS_FILE


def export_model(model: Path, folder: Path, checkpoints: Sequence[Path], model_id: str) -> None:
    """With `checkpoints`, the weights are the mean of the student's in those."""
    shutil.copytree(model, folder, dirs_exist_ok=True)
    if checkpoints:
        final = load_file(model / WEIGHTS_FILE)
        totals = {name: weights.double().zero_() for name, weights in final.items()}
        for checkpoint in checkpoints:
            saved = load_file(checkpoint / WEIGHTS_FILE)
            for name, total in totals.items():
                total += saved[f"student.{name}"]
        means = {n: (total / len(checkpoints)).to(final[n].dtype) for n, total in totals.items()}
        save_file(means, folder / WEIGHTS_FILE)
    origin = {"format": FORMAT, "id": model_id, "averaged_checkpoints": len(checkpoints)}
    settings = json.loads((model / MODEL_FILE).read_text())
    (folder / MODEL_FILE).write_text(json.dumps(settings | origin, indent=2))
