"""Each aligner against people: its HR as a detector of hallucinations, and its alignment error.

DATA holds `hallucinations/de-en.csv` (Guerreiro, Voita and Martins 2023), `alignments/` with the
Ro-En and Zh-En gold files as awesome-align publishes them, and the text that IBM-2 learns from:
`wmt/newstest201{3,5}`, `multi30k/`, and all of `ro-en/` and `zh-en/newstest*`.

It also gives IBM-2's HR on correct references by their length, and its memory. `prior` is IBM-2 as
a training's validation runs it, with links weighed by the model's own prior.
"""

import argparse
import csv
import itertools
import re
import statistics
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score

from simtune_trainables.data.text import normalise, read_lines
from simtune_trainables.data.units import split_units, unit_of
from simtune_trainables.huggingface.hub import download
from simtune_trainables.metrics.alignment import AnyAligner, train_aligner
from simtune_trainables.metrics.hallucination import Links, hallucination_rate
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.mbert import EmbeddingAligner
from simtune_trainables.metrics.settings import MBERT
from simtune_trainables.training.validation import by_prior

KINDS = ("repetitions", "strong-unsupport", "full-unsupport")
Pair = tuple[list[str], list[str]]


def sides(data: Path, stem: str, source: str) -> list[list[str]]:
    return [
        [line for path in sorted(data.glob(f"{stem}.{language}.gz")) for line in read_lines(path)]
        for language in (source, "en")
    ]


def ibm2(data: Path, stem: str, source: str) -> dict[str, Aligner]:
    sources, targets = sides(data, stem, source)
    aligner = train_aligner(sources, targets, len(sources))
    return {"ibm2": aligner, "prior": replace(aligner, weighing=by_prior)}


def pairs_of(data: Path, stem: str, source: str) -> list[Pair]:
    sources, targets = sides(data, stem, source)
    unit = unit_of(sources)
    return [(split_units(s, unit), t.split()) for s, t in zip(sources, targets, strict=True)]


def joined(pairs: Sequence[Pair], count: int) -> list[Pair]:
    """The same words in longer sentences, so that nothing but the length differs."""
    groups = (pairs[start : start + count] for start in range(0, len(pairs) - count + 1, count))
    return [([w for s, _ in g for w in s], [w for _, t in g for w in t]) for g in groups]


def by_length(title: str, aligners: dict[str, Aligner], groups: Sequence[Sequence[Pair]]) -> None:
    print(f"\n{title}")
    words = (statistics.fmean(len(target) for _, target in group) for group in groups)
    print("words  ", *(f"{mean:6.0f}" for mean in words), " spread")
    for name, aligner in aligners.items():
        rates = [
            statistics.fmean(hallucination_rate(t, aligner.align(s, t)) or 0 for s, t in group)
            for group in groups
        ]
        print(f"{name:7}", *(f"{rate:6.1f}" for rate in rates), f"{max(rates) - min(rates):7.1f}")


def peak_memory(aligner: Aligner, pair: Pair) -> int:
    tracemalloc.start()
    aligner.align(*pair)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def lengths(data: Path) -> None:
    aligners = ibm2(data, "multi30k/train", "de")
    captions = pairs_of(data, "multi30k/test_2016_flickr", "de")
    groups = [joined(captions, count) for count in (1, 2, 4, 8)]
    by_length("HR of Multi30k's test references, joined (target: a spread of 3)", aligners, groups)
    wrong = [[(s, t) for (s, _), (_, t) in itertools.pairwise(g)] for g in groups]
    by_length("The same against the wrong source", aligners, wrong)
    short, long = (peak_memory(aligners["ibm2"], joined(captions, n)[0]) for n in (100, 1000))
    print(f"\nMemory for 10 times the words: {long / short:.1f} times (target: 10 at most)")
    news = pairs_of(data, "zh-en/newstest2020*", "zh")
    bands = ((10, 20), (20, 35), (35, 55), (55, 101))
    groups = [[pair for pair in news if low <= len(pair[1]) < high] for low, high in bands]
    aligners = ibm2(data, "zh-en/newstest201[789]*", "zh")
    by_length("HR of newstest2020's Zh-En references, by their own length", aligners, groups)


def auroc(aligner: AnyAligner, data: Path) -> float:
    with (data / "hallucinations" / "de-en.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    sources, outputs = ([normalise(row[key]).split() for row in rows] for key in ("src", "mt"))
    rates = map(hallucination_rate, outputs, aligner.align_all(sources, outputs))
    labels = [any(row[kind] == "1" for kind in KINDS) for row in rows]
    return float(roc_auc_score(labels, [rate or 0 for rate in rates]))


def error_rate(aligner: AnyAligner, stem: Path, by_character: bool = False) -> float:
    """AER (Och and Ney 2003). With `by_character`, a character's link is its word's."""
    pairs = [line.split("|||") for line in read_lines(stem.with_suffix(".src-tgt"))]
    parts = [
        [
            (n, unit)
            for n, word in enumerate(source.split())
            for unit in split_units(word, "character" if by_character else "word")
        ]
        for source, _ in pairs
    ]
    found = aligner.align_all(
        [[unit for _, unit in own] for own in parts], [t.split() for _, t in pairs]
    )
    hits = total = 0
    for own, links, line in zip(parts, found, read_lines(stem.with_suffix(".gold")), strict=True):
        ours, sure, possible = (
            {(own[s][0], t) for s, t in links},
            _gold(line, "-"),
            _gold(line, "-p"),
        )
        hits, total = hits + len(ours & sure) + len(ours & possible), total + len(ours) + len(sure)
    return 1 - hits / total


def _gold(line: str, marks: Sequence[str]) -> Links:
    return {
        (int(s) - 1, int(t) - 1) for s, m, t in re.findall(r"(\d+)([-p])(\d+)", line) if m in marks
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--no-mbert", action="store_true", help="Measure IBM-2 alone.")
    options = parser.parse_args()
    data = options.data
    torch.set_num_threads(1)
    roen, zhen = data / "alignments" / "roen", data / "alignments" / "zhen"
    row = "{:8} {:11.3f} {:10.3f} {:10.3f}"
    print("aligner  AUROC De-En  AER Ro-En  AER Zh-En")
    german = ibm2(data, "wmt/newstest201[35]", "de")
    romanian, chinese = ibm2(data, "ro-en/*", "ro"), ibm2(data, "zh-en/newstest*", "zh")
    for name, aligner in german.items():
        errors = error_rate(romanian[name], roen), error_rate(chinese[name], zhen, True)
        print(row.format(name, auroc(aligner, data), *errors), flush=True)
    if not options.no_mbert:
        mbert = EmbeddingAligner(download(MBERT, None), torch.device("cpu"))
        errors = error_rate(mbert, roen), error_rate(mbert, zhen)
        print(row.format("mbert", auroc(mbert, data), *errors))
    lengths(data)


if __name__ == "__main__":
    main()
