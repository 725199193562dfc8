"""Batched decoding against one sentence at a time, for a model of each policy in a sweep.

The sweep must have run, since only trained models write and wait as real ones do.
"""

import argparse
import itertools
import time

from simtune.stored import read_sweep, scored_inputs, stage_output
from simtune_trainables.data.parallel import ParallelText
from simtune_trainables.decoding.text import translate
from simtune_trainables.device import prepare_device
from simtune_trainables.models.model import open_model

TARGET = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", default="multi30k-policies")
    parser.add_argument("--home")
    parser.add_argument("--sentences", type=int, default=200)
    options = parser.parse_args()
    device = prepare_device(cpus=1, gpus=0)
    models: dict[str, str] = {}
    for final in read_sweep(options.sweep, options.home).finals:
        if final.state == "done":
            models.setdefault(final.settings["policy"]["type"], final.id)

    for policy, model_id in models.items():
        model = open_model(stage_output(model_id, options.home), device)
        inputs = next(iter(scored_inputs(model_id, options.home).values()))
        lines = list(
            itertools.islice(ParallelText.open(inputs["text"]).lines(0), options.sentences)
        )
        seconds, texts = [], []
        for groups in ([lines], [[line] for line in lines]):
            began = time.process_time()
            texts.append([t.text for g in groups for t in translate(model, g, model.latency(None))])
            seconds.append(time.process_time() - began)
        same = sum(a == b for a, b in zip(*texts, strict=True))
        speed, ratio = len(lines) / seconds[0], seconds[1] / seconds[0]
        print(
            f"{policy:10} {speed:5.0f} sentences/s  {ratio:.1f}× "
            f"(target: at least {TARGET})  {same} of {len(lines)} outputs equal"
        )


if __name__ == "__main__":
    main()
