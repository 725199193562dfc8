"""How busy the cards of a two-node Ray are while trainings wait for one.

    tests/rig/isolated python -m rig.cards

Each node has two logical GPUs. A card counts as busy only while a stage runs on it, which is less
than it is reserved. The time runs from when the trainings can start until the last one has.
"""

import argparse

from lab import write_sweep
from lab.cards import built, cards_sweep
from rig.machines import DASHBOARD, Machines
from simtune.store.store import Store

CARDS = 4
SECONDS = {"text": 5, "aligner": 30, "training": 20, "decoding": 2, "scoring": 8}


def start_nodes(machines, cpus):
    machines.start_head(f"--num-cpus={cpus[0]}", "--num-gpus=2")
    machines.start_worker(f"--num-cpus={cpus[1]}", "--num-gpus=2")


def submit(machines, name, config, **sections):
    sweep = write_sweep(machines.own, **cards_sweep(config, **sections))
    machines.simtune("submit", sweep, "--address", DASHBOARD, "--home", machines.shared / name)
    return built(Store(machines.shared / name))


def busy_share(stages):
    start = next(stage["ended"] for stage in stages if stage["kind"] == "text")
    end = max(stage["began"] for stage in stages if stage["kind"] == "training")
    spans = (min(end, stage["ended"]) - stage["began"] for stage in stages if stage["cards"])
    return sum(span for span in spans if span > 0) / (CARDS * (end - start))


def main(cpus):
    machines = Machines()
    try:
        start_nodes(machines, cpus)
        stages = submit(machines, "store", {"seconds": SECONDS}, seeds=list(range(24)))
    finally:
        machines.close()
    holding = sorted({stage["kind"] for stage in stages if stage["cards"]})
    print(f"{len(stages)} stages; kinds that held a card: {', '.join(holding)}")
    print(f"the cards were busy for {busy_share(stages):.1%} of the time (target: at least 90%)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cpus", type=int, nargs=2, default=[3, 3], help="of each node")
    main(**vars(parser.parse_args()))
