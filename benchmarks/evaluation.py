"""Decoding and scoring a test set at five latencies, beside the same model under SimulEval.

It uses the model of a finished sweep. Both sides start from text and end with BLEU and AL, take
turns latency by latency in this one process, and so pay for no imports. Ours also force-decodes
the references, and gives chrF, CSD and the attention maps.
"""

import argparse
import contextlib
import functools
import io
import logging
import sys
import tempfile
from pathlib import Path

from simuleval.cli import main as simuleval

from common import seconds_for
from simtune.recipe import Workspace
from simtune.stored import read_sweep, scored_inputs, stage_output
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import write_lines
from simtune_trainables.decoding.stage import Decoding
from simtune_trainables.metrics.stages import OutputScores

TARGET, LATENCIES = 15, (1, 3, 5, 7, 9)
BLEU = {"lowercase": False, "tokenize": None, "language": "en"}


def ours(model: Path, text: Path, latency: int, folder: Path, scores: dict[str, float]) -> None:
    decoding, scoring = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(2))
    list(Decoding.run({"latency": latency}, Workspace({"model": model, "text": text}, decoding)))
    [found] = OutputScores.run(BLEU, Workspace({"decoding": decoding, "text": text}, scoring))
    scores |= found.metrics


def theirs(model: Path, latency: int, folder: Path, scores: dict[str, float]) -> None:
    options = {"agent-class": "simtune_trainables.simuleval_agent.Agent", "latency-metrics": "AL"}
    files = {name: folder / name for name in ("source", "target", "output")}
    given = {**options, **files, "model": model, "policy-latency": latency}
    sys.argv[1:] = ["--no-progress-bar", *(f"--{name}={value}" for name, value in given.items())]
    with contextlib.redirect_stdout(io.StringIO()):
        simuleval()
    names, values = map(str.split, (folder / "output" / "scores.tsv").read_text().splitlines())
    scores |= {name.lower(): float(value) for name, value in zip(names, values, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="multi30k-baseline")
    parser.add_argument("--home")
    options = parser.parse_args()
    logging.disable()
    model_id = read_sweep(options.sweep, options.home).finals[0].id
    model, scored = stage_output(model_id, options.home), scored_inputs(model_id, options.home)
    text = next(inputs["text"] for (split, _), inputs in scored.items() if split == "test")
    totals = [0.0, 0.0]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for side, name in enumerate(("source", "target")):
            write_lines(folder / name, ParallelText.open(text).sentences(side))
        for k in LATENCIES:
            sides = {
                "simtune": functools.partial(ours, model, text, k, folder),
                "SimulEval": functools.partial(theirs, model, k, folder),
            }
            for index, (name, side_of) in enumerate(sides.items()):
                scores: dict[str, float] = {}
                took = seconds_for(functools.partial(side_of, scores))
                totals[index] += took
                found = f"BLEU {scores['bleu']:.3f}  AL {scores['al']:.3f}"
                print(f"k = {k}  {name:9} {took:6.1f} CPU s  {found}", flush=True)
    print(f"{totals[1] / totals[0]:.1f}× as fast (target: at least {TARGET})")


if __name__ == "__main__":
    main()
