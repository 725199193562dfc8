"""Kill workers and drivers at seeded random moments, and check that no number changes.

    tests/rig/isolated python -m rig.kills --kills 100 --seed 1 [--pretrained]

A kill hits a worker, the driver, or the machine: the driver with all that it started. One that
hits a worker while MLflow is being written takes MLflow's writer too. The driver is also hit
during looks, when it decides from the verdicts whether more seeds are needed.

A small sweep runs once undisturbed. Then it runs in fresh stores, under SIGKILL, until the
kills are spent. The seed fixes whom each kill hits, the phase that it waits for and how long it
waits at most; what it then interrupts depends on timing, and is counted from what the store holds.
"""

import argparse
import collections
import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from lab import cli
from rig import PATIENCE, require_isolation, wait_until
from rig.project import write_project
from simtune.store.store import Store
from simtune.stored import read_sweep, result_rows, trial_rows

NAME = "kills"
SECTIONS = """\
variants:
  baseline: {kd.enabled: false}
  kd: {}
search:
  trials: TRIALS
  parallel: 1
  pruner: successive_halving
  space:
    kd.opd_weight: {low: 0.1, high: 2, log: true}
resources: {parallel: 1}
seeds: {min: 2, max: SEEDS}
"""
# These models have next to no BLEU. With so small a margin, a look asks for more seeds.
UNDECIDED = """[bleu, chrf, al, hr]
  primary: chrf
  margins: {chrf: 1e-6}
  latency: {multipath: [1, 9]}"""
PRETRAINED = """\
  base: {huggingface: ../marian}
  adapter: {rank: 4}
  kd.teacher: frozen
"""
PHASES = (
    "preparation",
    "training",
    "checkpointing",
    "evaluation",
    "tracking",
    "start of a training",
)
_PREPARING = ("text", "corpus", "aligner", "overlap", "import", "caps", "lengths")
_WORKER = "ray::(StageWorker|ResourceTrainable)"
_WORKER_KILLS_A_STAGE = 5  # one more, without a checkpoint in between, fails it by design


class Run:
    """One `simtune run`. `looks` has the numbers of finished stages at which a look is due."""

    def __init__(self, sweep, home, looks=()):
        self._looks = looks
        self.home, self._earlier = home, set(home.glob("stages/*/*/*"))
        self._current, self._next_scan = None, 0.0
        self.log = home.with_suffix(".log")
        with self.log.open("a") as log:
            command = [sys.executable, "-m", "simtune", "run", sweep, "--home", home]
            self.process = psutil.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)

    def family(self, pattern=""):
        found = []
        with contextlib.suppress(psutil.Error):
            for child in self.process.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    found += [child] if re.search(pattern, " ".join(child.cmdline())) else []
        return found

    def attempt(self):
        """The folder of the stage that a worker is building now."""
        over = self._current is None or (self._current / "manifest.json").exists()
        if over or time.monotonic() > self._next_scan:
            self._next_scan = time.monotonic() + 0.3
            fresh = set(self.home.glob("stages/*/*/*")) - self._earlier
            self._current = max(fresh, key=lambda folder: folder.name, default=None)
        begun = self._current and (self._current / "attempt.json").exists()
        return self._current if begun else None

    def forget_attempt(self):
        self._earlier |= {path.parent for path in self.home.glob("stages/*/*/*/attempt.json")}
        self._current = None

    def phases(self):
        found = set()
        with contextlib.suppress(FileNotFoundError):
            if time.time() - (self.home / "mlflow.db-wal").stat().st_mtime < 0.05:
                found.add("tracking")
        if attempt := self.attempt():
            found.add(phase_of(attempt))
        return found

    def reaches_a_look(self):
        """If the running stage is the last before one, wait for its end. A look is soon over."""
        if (due := self.finished_stages() + 1) not in self._looks:
            return False
        self._looks.remove(due)
        patience = time.monotonic() + PATIENCE
        while self.finished_stages() < due:
            assert time.monotonic() < patience and self.process.poll() is None, self.log.read_text()
            time.sleep(0.002)
        return True

    def finished_stages(self):
        return len(list(self.home.glob("stages/*/*/*/manifest.json")))

    def finish(self):
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()


def phase_of(attempt):
    kind = attempt.parts[-3]
    if (attempt / "manifest.json").exists():
        return "between stages"
    if kind != "training":
        return "preparation" if kind in _PREPARING else "evaluation"
    log = attempt / "log.txt"
    if not (log.exists() and re.search(r"^\d+/\d+ .*\n\Z", log.read_text(), re.MULTILINE)):
        return "start of a training"
    folders = list(attempt.glob("checkpoints/*"))
    whole = len(folders) < 2 and all((f / "checkpoint.json").exists() for f in folders)
    return "training" if whole else "checkpointing"


def finished(home):
    return {path: path.read_bytes() for path in home.glob("stages/*/*/*/manifest.json")}


def looks_of(home):
    """How many stages had finished as each look was taken."""
    record, store = read_sweep(NAME, home), Store(home)
    ended = [attempt.manifest.finished for attempt in store.attempts("*", "*") if attempt.manifest]
    counts = set()
    for seeds in record.question.looks:
        models = (m for m in record.finals if m.seed in record.question.seeds[:seeds])
        last = max(store.attempt(ref).manifest.finished for m in models for ref in m.scorings)
        counts.add(sum(moment <= last for moment in ended))
    return counts


def outcome(home):
    """The tables, whose model ids hold a hash of the weights, the verdicts, and all of MLflow."""
    from mlflow import MlflowClient

    record, client = read_sweep(NAME, home), MlflowClient(f"sqlite:///{home}/mlflow.db")
    runs = [
        (
            run.data.tags["kind"],
            run.info.run_name,
            run.info.status,
            run.data.metrics,
            [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "train/loss")],
        )
        for run in client.search_runs([client.get_experiment_by_name(NAME).experiment_id])
    ]
    assert len({run[:2] for run in runs}) == len(runs), "an MLflow run is doubled"
    assert all(run[2] != "RUNNING" for run in runs), "an MLflow run is left running"
    verdicts = cli("results", NAME, "--home", home, "--verdicts", "--json").json()
    tables = result_rows(record), trial_rows(record), record.question, verdicts
    return *tables, sorted(runs, key=lambda run: run[:2])


def wait_for_moment(run, wanted, seconds):
    """Until the phase comes, or for so long after a worker has begun.

    Returns the workers, and whether a look has begun.
    """
    deadline, workers, imported, before = None, [], False, run.finished_stages()
    patience = time.monotonic() + PATIENCE
    while run.process.poll() is None:
        assert time.monotonic() < patience, run.log.read_text()
        if deadline is None and run.attempt() and (workers := run.family(_WORKER)):
            deadline = time.monotonic() + seconds
        phases = run.phases() if deadline else set()
        imported = imported or "training" in phases or run.finished_stages() > before
        if deadline and not imported:
            deadline = time.monotonic() + seconds  # or most kills would hit an import
        if deadline and run.reaches_a_look():
            return workers, True
        if deadline and (wanted in phases or time.monotonic() > deadline):
            return workers, False
        time.sleep(0.015 if phases - {"start of a training"} else 0.05)
    return None, False


def strike(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def disturb(sweep, home, rng, kills, tally, looks):
    """Run the sweep to its end, under at most so many kills. Returns how many it sent."""
    looks = set(looks)
    run, sent, safe, hits = Run(sweep, home, looks), 0, {}, collections.Counter()
    while sent < kills:
        victim = rng.choices(["worker", "driver", "machine"], [17, 2, 1])[0]
        wanted, pause = rng.choice(PHASES), rng.uniform(0, 0.3)
        wanted = wanted if sent else "preparation"  # which is over early
        seconds = rng.uniform(0.5, 4)
        if kills - sent <= len(looks):  # the last are kept for those
            wanted, seconds = "look", PATIENCE
        workers, looking = wait_for_moment(run, wanted, seconds)
        if workers is None:
            break
        if looking:
            time.sleep(pause / 10)
            victim = "driver" if victim == "worker" else victim
        elif wanted == "training":
            time.sleep(pause)
        attempt, tracking = run.attempt(), "tracking" in run.phases()
        hits[attempt and attempt.parent] += 1
        if hits[attempt and attempt.parent] > _WORKER_KILLS_A_STAGE:
            victim = "driver"
        if victim == "worker":
            strike([*workers, *(run.family("simtune.tracking.follow") if tracking else [])])
        else:
            strike([run.process, *(run.family() if victim == "machine" else [])])
        if run.process.poll() == 0:
            break
        sent += 1
        phase = "tracking" if tracking else phase_of(attempt) if attempt else "between stages"
        phase = "look" if looking else phase
        tally[victim, phase] += 1
        print(f"kill {tally.total()}: the {victim}, during {phase}", flush=True)
        safe |= {path: text for path, text in finished(home).items() if path not in safe}
        if victim == "worker":
            run.forget_attempt()
        else:
            run.process.wait()
            run, hits = Run(sweep, home, looks), collections.Counter()
    run.finish()
    now = finished(home)
    assert safe.items() <= now.items(), "a finished result was lost"
    assert len({path.parents[1] for path in now}) == len(now), "a finished stage was built again"
    return sent


def main(kills, seed, pretrained=False, trials=3, seeds=4):
    require_isolation()
    rng, tally = random.Random(seed), collections.Counter()
    with tempfile.TemporaryDirectory(prefix="st", ignore_cleanup_errors=True) as scratch:
        folder = Path(os.environ.get("SIMTUNE_TEST_KEEP") or scratch)
        sections = SECTIONS.replace("TRIALS", str(trials)).replace("SEEDS", str(seeds))
        sweep = write_project(folder, NAME, 40, sections)
        sweep.write_text(sweep.read_text().replace("[bleu, al, hr]", UNDECIDED))
        if pretrained:
            from translation.pretrained import write_model

            write_model("marian", folder)
            sweep.write_text(sweep.read_text().replace("  model: {preset: micro}\n", PRETRAINED))
        Run(sweep, folder / "calm").finish()
        expected, rounds = outcome(folder / "calm"), 0
        looks = looks_of(folder / "calm")
        assert all(expected) and (len(looks) > 1 or seeds == 2), "no seeds were added"
        while tally.total() < kills:
            rounds += 1
            home = folder / f"round{rounds}"
            disturb(sweep, home, rng, min(kills - tally.total(), 50), tally, looks)
            wait_until(lambda h=home: not (h / "sweeps" / NAME / "heartbeat.json").exists())
            for found, calm in zip(outcome(home), expected, strict=True):
                assert found == calm, f"{found}\ndiffers from\n{calm}"
            print(f"round {rounds}: tables and MLflow equal the undisturbed run's", flush=True)
    for (victim, phase), count in sorted(tally.items()):
        print(f"{count:4}  {victim:8} {phase}")
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pretrained", action="store_true", help="a Marian base with an adapter")
    main(**vars(parser.parse_args()))
