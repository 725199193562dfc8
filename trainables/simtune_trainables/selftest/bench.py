"""Build a case's stages by calling them, without a store or Ray."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simtune._shared import load_object
from simtune.recipe import Stage, Workspace
from simtune_trainables.data.text import write_lines
from simtune_trainables.data.toy import toy_pairs
from simtune_trainables.kd_simt.settings import KDSettings
from simtune_trainables.kd_simt.training import KDTraining, training_stage
from simtune_trainables.selftest.cases import OWN, Case, translating
from simtune_trainables.training.trainer import Trainer

_SEED, _PAIRS = 1, 300
_TRAIN = {"valid_sentences": 2, "batch_tokens": 300, "lr": 5e-3, "clip": 0}


class Bench:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._built: dict[str, Path] = {}
        self._bases: dict[str, Mapping[str, str]] = {}
        self._data: dict[str, Any] = {"source": "de", "target": "en"}
        for split in ("train", "valid", "test"):
            files = {side: scratch / f"{split}.{side}" for side in ("source", "target")}
            sides = zip(*toy_pairs(split)[:_PAIRS], strict=True)
            for file, lines in zip(files.values(), sides, strict=True):
                write_lines(file, lines)
            self._data[split] = {side: str(file) for side, file in files.items()}

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def settings(self, case: Case) -> KDSettings:
        """Without dropout, since each kind of device draws other numbers."""
        config: dict[str, Any] = {
            "data": self._data,
            "model": {"dropout": 0} | ({} if case.base else {"preset": "micro"}),
            "train": _TRAIN | {"updates": case.updates, "validate_every": case.updates - 1},
            "kd": {"enabled": False},
            "base": self._base(case.base) if case.base else None,
        }
        return KDSettings.model_validate({**config, **case.config})

    def trainer(self, settings: KDSettings, precision: str, gpu: bool) -> Trainer:
        """Its inputs, such as a frozen teacher, are made on the CPU in float32."""
        stage = training_stage(settings, _SEED)
        own = {**stage.settings, "train": stage.settings["train"] | {"precision": precision}}
        return KDTraining.model_validate(own).trainer(self._workspace(stage, gpu))

    def _base(self, kind: str) -> Mapping[str, str]:
        if kind == OWN:
            stage = training_stage(self.settings(translating({})), _SEED)
            return {"model": str(self._build(stage))}
        from simtune_trainables.selftest.families import write_base

        if kind not in self._bases:
            self._bases[kind] = write_base(kind, self.folder())
        return self._bases[kind]

    def _workspace(self, stage: Stage, gpu: bool = False) -> Workspace:
        inputs = {name: self._build(item) for name, item in stage.inputs.items()}
        return Workspace(inputs, self.folder(), gpus=int(gpu))

    def _build(self, item: object) -> Path:
        if isinstance(item, Path):
            return item
        assert isinstance(item, Stage), "no case has a download or a plug-in"
        if repr(item) not in self._built:
            workspace = self._workspace(item)
            list(load_object(item.build)(item.settings, workspace))
            self._built[repr(item)] = workspace.out
        return self._built[repr(item)]
