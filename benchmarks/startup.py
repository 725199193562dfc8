"""How soon the command answers, as a ratio to `python -c "import torch"`. They take turns."""

import argparse
import statistics
import tempfile

from common import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--home", help="a store that has `quickstart`; by default it is run first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sweep = ("quickstart", "--home", options.home or scratch)
        commands = {
            "import torch": (("-c", "import torch"), 1),
            "--help": (("-m", "simtune", "--help"), 0.35),
            "plan": (("-m", "simtune", "plan", *sweep), 2),
            "run, finished": (("-m", "simtune", "run", *sweep), 2),
        }
        rounds = [
            [timed(*command).seconds for command, _ in commands.values()]
            for _ in range(1 + options.rounds)
        ]
    medians = [statistics.median(column) for column in zip(*rounds[1:], strict=True)]
    for (name, (_, most)), median in zip(commands.items(), medians, strict=True):
        print(f"{name:14} {median:5.2f} s  {median / medians[0]:.2f}× (target: at most {most})")


if __name__ == "__main__":
    main()
