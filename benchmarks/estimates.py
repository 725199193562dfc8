"""`plan`'s estimate in a fresh store, as a ratio to the time that `run` then takes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time

from common import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shipped = ["quickstart", "attribution-quickstart", "multi30k-attribution"]
    parser.add_argument("sweeps", nargs="*", default=shipped)
    for sweep in parser.parse_args().sweeps:
        with tempfile.TemporaryDirectory() as home:
            options = (sweep, "--home", home, "--json")
            planning = timed("-m", "simtune", "plan", *options, "--timing")
            plan = json.loads(planning.output)
            least, most = plan["time"]["seconds"], plan["time"]["most_seconds"]
            if least is None:
                print(f"{sweep}: {plan['time']['obstacle']}")
                continue
            # `timed` would end at a warning about the results.
            command, began = [sys.executable, "-m", "simtune", "run", *options], time.monotonic()
            rows = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            real = time.monotonic() - began
        models = len({(row["cell"], row["seed"]) for row in rows})
        fewest, all_ = (sum(cell[key] for cell in plan["cells"]) for key in ("seeds", "most_seeds"))
        # Only the results say how many seeds are needed, so the run's own count picks the point.
        estimate = least + (most - least) * (models - fewest) / max(1, all_ - fewest)
        span = f" ({least:.0f} to {most:.0f} s for {fewest} to {all_})" * (all_ > fewest)
        print(
            f"{sweep}: plan took {planning.seconds:.0f} s and said {estimate:.0f} s for {models} "
            f"final models{span}; the run took {real:.0f} s: {estimate / real:.2f}×",
            plan["time"]["obstacle"] or "",
            flush=True,
        )


if __name__ == "__main__":
    main()
