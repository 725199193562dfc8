"""The time and the size of a report on 30 systems, 5 latencies and 3,000 sentences.

The results are made up, with the sizes of real ones: sentences of about 25 words from a vocabulary
of 20,000, each with delays, unaligned words and an attention map.
"""

import argparse
import base64
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common import run_here
from simtune.recipe import (
    Evaluate,
    Graph,
    Progress,
    Row,
    Settings,
    Stage,
    Workspace,
    write_details,
    write_scores,
)
from simtune.store.store import Store
from simtune_trainables.metrics.catalogue import METRICS

SENTENCES, LATENCIES = 3000, (1, 3, 5, 7, 9)
MEANS = ("al", "hr", "phs", "csd", "s_faith", "length_ratio", "empty", "repetition")


class Config(Settings):
    system: int = 0


class MadeUp:
    settings, evaluate, metrics = Config, Evaluate, METRICS
    latency_keys: frozenset[str] = frozenset()

    def graph(self, settings: Config, seed: int, evaluate: Evaluate, final: bool) -> Graph:
        stages = [
            Stage("scoring", 1, "report:invent", {"system": settings.system, "k": k, "seed": seed})
            for k in LATENCIES
        ]
        rows = (Row("test", k, (stage,)) for k, stage in zip(LATENCIES, stages, strict=True))
        return Graph(stages[0], tuple(rows))


def invent(settings: Mapping[str, Any], workspace: Workspace) -> Iterator[Progress]:
    shared, k = np.random.default_rng(0), settings["k"]
    rng = np.random.default_rng([settings["system"], k, settings["seed"]])
    lengths = shared.integers(5, 46, SENTENCES)
    words = shared.integers(97, 123, (20_000, 6), dtype=np.uint8).view("S6")[:, 0].astype(str)

    def sentences(draws: np.random.Generator) -> list[list[str]]:
        drawn = words[draws.zipf(1.2, lengths.sum()) % len(words)]
        return [part.tolist() for part in np.split(drawn, lengths.cumsum()[:-1])]

    sources, references, outputs = sentences(shared), sentences(shared), sentences(rng)
    peaks = (255 * rng.random((45, 45 * 50)) ** 8).astype(np.uint8).ravel()
    starts = rng.integers(0, 90_000, SENTENCES)
    details: dict[str, list[Any]] = {
        "source": list(map(" ".join, sources)),
        "reference": list(map(" ".join, references)),
        "output": list(map(" ".join, outputs)),
        "source_words": sources,
        "words": outputs,
        "delays": [[min(k + i, n) for i in range(n)] for n in lengths.tolist()],
        "unaligned": [list(range(0, n, 7)) for n in lengths],
        "attention": [
            base64.b64encode(peaks[at : at + n * n].tobytes()).decode()
            for at, n in zip(starts, lengths, strict=True)
        ],
    }
    write_details(workspace.out, details)
    totals = lengths[:, None] - np.arange(4)
    matches = rng.binomial(totals, (0.6 + 0.01 * k) ** np.arange(1, 5))
    statistics = {"bleu": np.column_stack([lengths, lengths, matches, totals]).astype(np.float64)}
    for name in MEANS:
        values = rng.normal(k, 1, SENTENCES) if name == "al" else 40 * rng.random(SENTENCES)
        values = np.where(values > 30, 100.0, 0) if name == "phs" else values
        statistics[name] = np.column_stack([values, np.ones(SENTENCES)])
    yield Progress(metrics=write_scores(workspace.out, statistics, METRICS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", type=int, default=30)
    parser.add_argument("--keep", type=Path, help="Work in this folder, and leave it.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        variants = {f"system-{n}": {"system": n} for n in range(options.systems)}
        content = {
            "name": "large",
            "trainable": "report:MadeUp",
            "config": {},
            "variants": variants,
        }
        metrics = ["bleu", "al", "hr", "csd", "s_faith"]
        record = run_here(content | {"evaluate": {"metrics": metrics}}, folder / "home")
        # So that BLEU is resampled, as it is for an installed recipe.
        record.pinned["trainable"] = "kd_simt"
        Store(folder / "home").sweep("large").write(record)
        page, began, before = folder / "large.html", time.perf_counter(), os.times()
        command = ["report", "large", "--home", str(folder / "home"), "--output", str(page)]
        subprocess.run([sys.executable, "-m", "simtune", *command], check=True)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        print(f"{time.perf_counter() - began:.0f} s, of which {cpu:.0f} s on a core (target: 60)")
        print(f"{page.stat().st_size / 1e6:.1f} MB (target: 20)")


if __name__ == "__main__":
    main()
