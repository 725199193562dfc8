"""Build the recipe's stages by calling them, with no store and no Ray."""

import os
import tempfile
from pathlib import Path

import pytest

from simtune._shared import load_object
from simtune.recipe import Stage, Workspace
from simtune.sweep.load import Sweep

TOY = {"corpus": "toy", "source": "de", "target": "en"}
SMALL = {
    "model": {"preset": "micro", "width": 16, "ffn": 16, "encoder_layers": 2, "decoder_layers": 2},
    "train": {"updates": 6, "batch_tokens": 120, "validate_every": 3, "valid_sentences": 4},
}


def graph(config, **sections):
    sweep = Sweep({"trainable": "kd_simt", "config": config, **sections})
    return sweep.model(sweep.cells[0].config).graph


def real_corpus(name):
    folder = Path(os.environ.get("SIMTUNE_DATA", "missing"), name)
    if not folder.is_dir():
        pytest.skip(f"needs the {name} corpus under SIMTUNE_DATA")
    return folder


class Builder:
    def __init__(self, root):
        self.root, self.built, self.progress = root, {}, {}

    def workspace(self, stage, **more):
        inputs = {
            name: self.build(item) if isinstance(item, Stage) else item
            for name, item in stage.inputs.items()
        }
        return Workspace(inputs, Path(tempfile.mkdtemp(dir=self.root)), **more)

    def build(self, stage):
        if repr(stage) not in self.built:
            workspace = self.workspace(stage)
            self.progress[workspace.out] = list(load_object(stage.build)(stage.settings, workspace))
            self.built[repr(stage)] = workspace.out
        return self.built[repr(stage)]

    def metrics(self, row):
        """What all of a row's stages measure, in whatever order the recipe lists them."""
        reports = (self.progress[self.build(task.stage)][-1] for task in row.scores)
        return {name: value for report in reports for name, value in report.metrics.items()}


def small_corpus(folder, pairs):
    """A `data` section whose three splits are all `pairs`."""
    for index, name in enumerate(("source", "target")):
        (folder / name).write_text("".join(f"{pair[index]}\n" for pair in pairs), "utf-8")
    files = {"source": str(folder / "source"), "target": str(folder / "target")}
    splits = dict.fromkeys(("train", "valid", "test"), files)
    return {"source": "de", "target": "en", **splits, "overlap": "keep"}
