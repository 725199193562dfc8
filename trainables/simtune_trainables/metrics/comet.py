"""COMET (Rei et al. 2020), in a process of its own.

Its package holds NumPy and transformers to old versions, so `python` can name another environment.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationInfo, field_validator

from simtune._shared import Context
from simtune.recipe import InputError
from simtune_trainables.metrics.plugin import SentenceMetric, SentenceMetricSettings

_PROGRAM = """
import json, pathlib, sys
from comet import download_model, load_from_checkpoint

model, gpus, file = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
checkpoint = model if model.endswith(".ckpt") else download_model(model)
judge = load_from_checkpoint(checkpoint)
found = judge.predict(json.loads(file.read_text()), gpus=gpus, progress_bar=False, num_workers=0)
file.write_text(json.dumps([str(checkpoint), list(found.scores)]))
"""


class CometSettings(SentenceMetricSettings):
    type: str = f"{__name__}:Comet"
    model: str = "Unbabel/wmt22-comet-da"
    """A name on the hub, or a `.ckpt` file."""
    python: str | None = None
    """An interpreter that has `unbabel-comet`. By default, this one."""

    def source(self) -> Path | None:
        return Path(self.model) if self.model.endswith(".ckpt") else None

    @field_validator("model", "python")
    @classmethod
    def _locate(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None or (info.field_name == "model" and not given.endswith(".ckpt")):
            return given
        # Not resolved: an environment's python is a link, and works only under its own name.
        return str(Context.of(info).path(given))


class Comet(SentenceMetric):
    Settings = CometSettings
    revision: str | None = None
    """That of the model that the last `score` took from the hub."""

    def score(
        self, sources: Sequence[str], outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[float | None]:
        """× 100, as papers print it, against the first reference."""
        columns = {"src": sources, "mt": outputs} | ({"ref": references[0]} if references else {})
        samples = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "sentences.json")
            file.write_text(json.dumps(samples))
            python = self.settings.python or sys.executable
            command = [python, "-c", _PROGRAM, self.settings.model, str(int(self.gpu)), str(file)]
            try:
                subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                cause = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[-1]
                raise InputError(
                    f"COMET failed ({cause}); set evaluate.comet.python to the interpreter of an "
                    "environment that has unbabel-comet, and check evaluate.comet.model"
                ) from None
            checkpoint, scores = json.loads(file.read_text())
        # The hub's cache keeps each commit in a folder of its name.
        if commit := re.search(r"snapshots/([0-9a-f]{40})/", checkpoint):
            self.revision = f"{self.settings.model} at {commit[1]}"
        return [100 * value for value in scores]
