"""Decoding and scoring a test set at five latencies, beside the same model under SimulEval.

It uses the model of a finished sweep. Both sides start from text and end with BLEU and AL, take
turns latency by latency in this one process, and so pay for no imports. Ours also force-decodes
the references, and gives chrF, CSD and the attention maps.
"""

import argparse
import functools
import logging
import tempfile
import time
from pathlib import Path

from against_simuleval import by_simtune, by_simuleval
from common import tested_text
from simtune.stored import read_sweep, stage_output
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.data.text import write_lines

TARGET, LATENCIES = 15, (1, 3, 5, 7, 9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="multi30k-baseline")
    parser.add_argument("--home")
    options = parser.parse_args()
    logging.disable()
    model_id = read_sweep(options.sweep, options.home).finals[0].id
    model = stage_output(model_id, options.home)
    text = tested_text(options.sweep, model_id, options.home)
    totals = [0.0, 0.0]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for side, name in enumerate(("source", "target")):
            write_lines(folder / name, ParallelText.open(text).sentences(side))
        for k in LATENCIES:
            sides = {
                "simtune": functools.partial(by_simtune, model, text, k, folder),
                "SimulEval": functools.partial(by_simuleval, model, k, folder),
            }
            for index, (name, side_of) in enumerate(sides.items()):
                began = time.process_time()
                scores, took = side_of(), time.process_time() - began
                totals[index] += took
                found = f"BLEU {scores['bleu']:.3f}  AL {scores['al']:.3f}"
                print(f"k = {k}  {name:9} {took:6.1f} CPU s  {found}", flush=True)
    print(f"{totals[1] / totals[0]:.1f}× as fast (target: at least {TARGET})")


if __name__ == "__main__":
    main()
