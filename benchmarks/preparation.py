"""Time and peak memory for preparing a corpus of WMT's size, against a tenth of it.

The text is synthetic, with Zipf-distributed words and about 24 of them a sentence. Each size runs
in a process of its own: checking the files, then the stages `text` and `corpus`, and then cutting
the first epoch into batches, as a training does.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from common import Builder
from simtune.recipe import Stage
from simtune_trainables.data.batches import BatchStream
from simtune_trainables.data.encoded import Corpus
from simtune_trainables.kd_simt.recipe import KDSiMT

MOST_RATIO, MOST_GB = 12, 4
WORDS, BLOCK = 1_000_000, 50_000
SYLLABLES = [
    c + v for c in [*"bdfghklmnprstwz", "sch", "st", "tr"] for v in [*"aeiouäü", "en", "er"]
]


def write_corpus(folder: Path, pairs: int) -> None:
    rng = np.random.default_rng(0)
    cumulative = np.cumsum(1 / np.arange(3, WORDS + 3) ** 1.1)
    for side in ("de", "en"):
        # As in a language, rarer words are longer.
        drawn = rng.integers(len(SYLLABLES), size=(WORDS, 5)).tolist()
        words = [
            "".join(SYLLABLES[i] for i in s[: len(str(n)) - (n > 99)]) for n, s in enumerate(drawn)
        ]
        with (folder / side).open("w", encoding="utf-8") as file:
            for start in range(0, pairs, BLOCK):
                lengths = 1 + np.random.default_rng(start).gamma(3, 8, min(BLOCK, pairs - start))
                ends = lengths.astype(int).cumsum().tolist()
                ranks = cumulative.searchsorted(rng.random(ends[-1]) * cumulative[-1]).tolist()
                text = [words[rank] for rank in ranks]
                spans = zip([0, *ends], ends, strict=False)
                file.writelines(" ".join(text[a:b]) + ".\n" for a, b in spans)


def prepare(folder: Path) -> tuple[float, float, int]:
    """CPU seconds, peak GB, and the pairs kept."""
    began = time.process_time()
    train = {"source": folder / "de", "target": folder / "en"}
    data = {"corpus": "toy", "source": "de", "target": "en", "train": train}
    recipe = KDSiMT()
    settings = recipe.settings.model_validate({"data": data, "model": {"preset": "paper"}})
    stage = recipe.graph(settings, 1, recipe.evaluate(), final=False).model.inputs["corpus"]
    assert isinstance(stage, Stage)
    corpus = Corpus(Builder(folder).build(stage))
    next(BatchStream(corpus, max_tokens=8192, seed=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - began, peak, len(corpus.lengths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=4_500_000)
    pairs, seconds = parser.parse_args().pairs, []
    for size in (pairs // 10, pairs):
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
            ) as pool,
        ):
            pool.submit(write_corpus, Path(folder), size).result()
            megabytes = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
            took, peak, kept = pool.submit(prepare, Path(folder)).result()
        seconds.append(took)
        print(
            f"{size:>9,} pairs, {megabytes:.0f} MB: {took:.0f} CPU s, {peak:.2f} GB, {kept:,} kept",
            flush=True,
        )
    print(
        f"ratio {seconds[1] / seconds[0]:.1f} (targets: {MOST_RATIO} at most, under {MOST_GB} GB)"
    )


if __name__ == "__main__":
    main()
