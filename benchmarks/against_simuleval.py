"""One model at one latency, from text to scores: by simtune's stages, and under SimulEval."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from simuleval.cli import main as simuleval

from simtune.recipe import Workspace
from simtune_trainables.decoding.stage import Decoding
from simtune_trainables.metrics.stages import OutputScores


def by_simtune(model: Path, text: Path, latency: int, folder: Path) -> dict[str, float]:
    decoding, scoring = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(2))
    list(Decoding.run({"latency": latency}, Workspace({"model": model, "text": text}, decoding)))
    # Only Moses's tokeniser would read the language.
    bleu = {"lowercase": False, "tokenize": None, "language": "en"}
    [found] = OutputScores.run(bleu, Workspace({"decoding": decoding, "text": text}, scoring))
    return dict(found.metrics)


def by_simuleval(model: Path, latency: int, folder: Path) -> dict[str, float]:
    """It reads the files `source` and `target` in `folder`."""
    options = {"agent-class": "simtune_trainables.simuleval_agent.Agent", "latency-metrics": "AL"}
    files = {name: folder / name for name in ("source", "target", "output")}
    given = {**options, **files, "model": model, "policy-latency": latency}
    sys.argv[1:] = ["--no-progress-bar", *(f"--{name}={value}" for name, value in given.items())]
    with contextlib.redirect_stdout(io.StringIO()):
        simuleval()
    names, values = map(str.split, (folder / "output" / "scores.tsv").read_text().splitlines())
    return {name.lower(): float(value) for name, value in zip(names, values, strict=True)}
