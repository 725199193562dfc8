"""Each aligner against people: its HR as a detector of hallucinations, and its alignment error.

DATA holds `hallucinations/de-en.csv` (Guerreiro, Voita and Martins 2023), `alignments/` with the
Ro-En and Zh-En gold files as awesome-align publishes them, and the text that IBM-2 learns from:
`wmt/newstest201{3,5}`, and all of `ro-en/` and `zh-en/newstest*`.
"""

import argparse
import csv
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score

from simtune_trainables.data.text import normalise, read_lines
from simtune_trainables.data.units import split_units
from simtune_trainables.evaluation.settings import MBERT
from simtune_trainables.metrics.hallucination import Links, hallucination_rate
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.mbert import EmbeddingAligner
from simtune_trainables.metrics.sentences import AnyAligner
from simtune_trainables.metrics.stages import train_aligner

KINDS = ("repetitions", "strong-unsupport", "full-unsupport")


def ibm2(data: Path, stem: str, source: str) -> Aligner:
    sources, targets = (
        [line for path in sorted(data.glob(f"{stem}.{language}.gz")) for line in read_lines(path)]
        for language in (source, "en")
    )
    return train_aligner(sources, targets, len(sources))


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
    data = parser.parse_args().data
    torch.set_num_threads(1)
    roen, zhen = data / "alignments" / "roen", data / "alignments" / "zhen"
    row = "{:8} {:11.3f} {:10.3f} {:10.3f}"
    print("aligner  AUROC De-En  AER Ro-En  AER Zh-En")
    detection = auroc(ibm2(data, "wmt/newstest201[35]", "de"), data)
    errors = (
        error_rate(ibm2(data, "ro-en/*", "ro"), roen),
        error_rate(ibm2(data, "zh-en/newstest*", "zh"), zhen, True),
    )
    print(row.format("ibm2", detection, *errors), flush=True)
    mbert = EmbeddingAligner(MBERT, torch.device("cpu"))
    print(row.format("mbert", auroc(mbert, data), error_rate(mbert, roen), error_rate(mbert, zhen)))


if __name__ == "__main__":
    main()
