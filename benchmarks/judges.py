"""`similarity` and `hallucination_risk` against people's labels, and the constants of the latter.

DATA holds `hallucinations/de-en.csv` (Guerreiro, Voita and Martins 2023), on which the constants
are fitted; `mlqe-pe/` (Fomicheva et al. 2020), on which nothing is; and `zh-en/newstest2020*`.
"""

import argparse
import csv
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import bootstrap, spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from simtune_trainables.data.mlqe import read_mlqe
from simtune_trainables.data.text import normalise, read_lines
from simtune_trainables.data.units import unit_of
from simtune_trainables.decoding.translation import Translation
from simtune_trainables.huggingface.encoder import Encoder
from simtune_trainables.metrics.encoder_stages import SentenceEncoder
from simtune_trainables.metrics.risk import CONSTANTS, Constants, features, repeated_share, risks
from simtune_trainables.metrics.similarity import fingerprint, similarities, vectors_of
from simtune_trainables.metrics.system import SystemOutput

KINDS = {
    "loops": "repetitions",
    "partly detached": "strong-unsupport",
    "fully detached": "full-unsupport",
}
FOLDS, SHUFFLES = 10, 10
CPU = torch.device("cpu")
Array = NDArray[Any]


def system_of(sources: Sequence[str], outputs: Sequence[str]) -> SystemOutput:
    translations = [Translation(text) for text in outputs]
    return SystemOutput(sources, translations, [], unit_of(sources), unit_of(outputs))


@dataclass
class Judge:
    name: str
    cache: Path | None

    def __post_init__(self) -> None:
        self.folder = SentenceEncoder(name=self.name).download(self.name)
        self.encoder = Encoder(self.folder)
        self.fingerprint = fingerprint(self.encoder, CPU)

    def similarity(self, system: SystemOutput) -> Array:
        sources, outputs = system.sources, [t.text for t in system.translations]
        key = hashlib.sha256(json.dumps([self.folder.name, sources, outputs]).encode()).hexdigest()
        file = self.cache and self.cache / f"{key}.npy"
        if file and file.is_file():
            return np.asarray(np.load(file))
        vectors = vectors_of([*sources, *outputs], self.encoder, CPU)
        values = np.array(similarities(sources, outputs, vectors), dtype=float)
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, values)
        return values

    def risk(self, system: SystemOutput, similarity: Array) -> Array:
        """By the constants that simtune ships."""
        values, notes = risks(system, similarity.tolist(), self.fingerprint)
        if notes:
            raise SystemExit(f"{notes['warning']}. Put the constants above into metrics/risk.py.")
        return np.array(values)


def auroc(labels: Array, scores: Array) -> float:
    return float(roc_auc_score(labels, scores))


def with_interval(labels: Array, scores: Array, measure: Callable[..., float] = auroc) -> str:
    """95%, over resamples of the sentences."""
    options = {"paired": True, "n_resamples": 1000, "method": "percentile", "random_state": 0}
    low, high = bootstrap((labels, scores), measure, **options).confidence_interval
    return f"{measure(labels, scores):.3f} ({low:.3f} to {high:.3f})"


def regression() -> Any:
    return LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000)


def folds(labels: Array, sources: Array, shuffle: int) -> list[tuple[Array, Array]]:
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=shuffle)
    return list(splitter.split(labels, labels, sources))


def held_out(values: Array, labels: Array, splits: Sequence[tuple[Array, Array]]) -> Array:
    """Each sentence's score by constants that were fitted without it."""
    found = cross_val_predict(regression(), values, labels, cv=splits, method="decision_function")
    return np.asarray(found)


def candidates(system: SystemOutput, similarity: Array) -> dict[str, Array]:
    """Every set of features that was tried. The first is the product's."""
    pairs = list(zip(system.words, system.source_words, strict=True))
    ours = np.array([features(s, *pair) for s, pair in zip(similarity, pairs, strict=True)])
    shares = np.array([[[repeated_share(w, n) for n in (1, 2, 3)] for w in p] for p in pairs])
    plain = np.column_stack([ours[:, 0], shares[:, 0, :2]])
    trigrams = np.maximum(0, shares[:, 0, 2] - shares[:, 1, 2])
    return {
        "words and bigrams, beyond the source's": ours,
        "words, beyond the source's": ours[:, [0, 1]],
        "bigrams, beyond the source's": ours[:, [0, 2]],
        "trigrams, beyond the source's": np.column_stack([ours[:, 0], trigrams]),
        "words and bigrams": plain,
        "words": plain[:, [0, 1]],
        "bigrams": plain[:, [0, 2]],
    }


def german(judge: Judge, data: Path) -> None:
    with (data / "hallucinations" / "de-en.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    system = system_of(*([normalise(row[key]) for row in rows] for key in ("src", "mt")))
    kinds = {kind: np.array([row[key] == "1" for row in rows]) for kind, key in KINDS.items()}
    labels, similarity = np.any(list(kinds.values()), axis=0), judge.similarity(system)
    splits = [folds(labels, np.array(system.sources), shuffle) for shuffle in range(SHUFFLES)]
    tried = candidates(system, similarity)
    scores = {name: [held_out(own, labels, s) for s in splits] for name, own in tried.items()}
    print(f"\nDe-En: {labels.sum()} hallucinations in {len(rows)}. Cross-validated AUROC with")
    for name, own in scores.items():
        found = [auroc(labels, each) for each in own]
        print(f"  repeated {name:39} {np.mean(found):.4f} ({min(found):.4f} to {max(found):.4f})")
    ours = next(iter(tried))
    print("Each kind against the outputs without any hallucination: similarity, risk")
    for kind, own in {"all": labels, **kinds}.items():
        kept = own | ~labels
        risk = np.mean([auroc(own[kept], each[kept]) for each in scores[ours]])
        print(f"  {kind:16} {own.sum():4} {auroc(own[kept], -similarity[kept]):.3f} {risk:.3f}")
    both = np.column_stack([-similarity, scores[ours][0]])
    print("similarity", with_interval(labels, both[:, 0]))
    print("risk, first shuffle", with_interval(labels, both[:, 1]))
    gain = with_interval(
        labels, np.arange(len(rows)), lambda y, i: auroc(y, both[i, 1]) - auroc(y, both[i, 0])
    )
    print("its gain", gain)
    fitted = regression().fit(tried[ours], labels)
    marks, weights = (tuple(np.round(v, 2).tolist()) for v in (judge.fingerprint, fitted.coef_[0]))
    constants = Constants(marks, round(float(fitted.intercept_[0]), 2), weights)
    print(constants, "as shipped" if constants == CONSTANTS.get(judge.name) else "NOT AS SHIPPED")


def romanian(judge: Judge, data: Path) -> None:
    kinds = ("direct-assessments", "post-editing")
    rows = [
        row
        for split in ("dev", "test")
        for row in read_mlqe(*(data / "mlqe-pe" / k / f"ro-en-{split}.tar.gz" for k in kinds))
    ]
    system = system_of([row.source for row in rows], [row.label.translation or "" for row in rows])
    similarity, quality = judge.similarity(system), [row.label.score for row in rows]
    flags = [row.label.hallucinated for row in rows]
    labels, labelled = np.array(flags, dtype=bool), np.array([flag is not None for flag in flags])
    print(
        f"\nRo-En, dev and test: {labels.sum()} hallucinated and {flags.count(False)} clean in "
        f"{len(rows)}.\nAUROC against the clean, and against all others; rank correlation"
    )
    for name, own in {"similarity": -similarity, "risk": judge.risk(system, similarity)}.items():
        figures = with_interval(labels[labelled], own[labelled]), with_interval(labels, own)
        print(f"  {name:10}", *figures, f"{spearmanr(-own, quality).statistic:.3f}")


def lengths(judge: Judge, data: Path, count: int = 160) -> None:
    """The same sentences joined into longer ones, so that nothing but the length differs."""
    chinese, english = (
        list(read_lines(data / "zh-en" / f"newstest2020.zh-en.{language}.gz"))[:count]
        for language in ("zh", "en")
    )
    print("\nCorrect Zh-En references, joined: words, share in windows, similarity, risk, and")
    print("risk when they are the source of a Chinese output")
    for size in (1, 2, 4, 8):
        sources, outputs = (
            [space.join(side[start : start + size]) for start in range(0, count, size)]
            for side, space in ((chinese, ""), (english, " "))
        )
        system = system_of(sources, outputs)
        similarity, words = judge.similarity(system), np.mean(list(map(len, system.words)))
        split = np.mean([len(judge.encoder.windows(text)) > 1 for text in (*sources, *outputs)])
        both = (judge.risk(own, similarity) for own in (system, system_of(outputs, sources)))
        print(f"  {words:4.0f} {split:5.0%}", *(f"{v.mean():5.1f}" for v in (similarity, *both)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", action="append", help="By default, each that has constants.")
    parser.add_argument("--cache", type=Path, help="A folder that keeps similarities between runs.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.model or CONSTANTS:
        judge = Judge(name, options.cache)
        print(f"\n{name} at {judge.folder.name}")
        for measure in (german, romanian, lengths):
            measure(judge, options.data)


if __name__ == "__main__":
    main()
