"""Tatoeba's English and Mandarin pairs, split so that no sentence is in two splits."""

import hashlib
from pathlib import Path

from simtune_trainables.data.tabular import tsv_rows

_PARTS = 30  # one for validation, one for test, and the rest for training


def tatoeba_pairs(path: Path, split: str) -> list[tuple[str, str]]:
    """As (English, Chinese). Pairs that are linked by a shared sentence stay together."""
    pairs = [(en, zh) for en, zh in tsv_rows(path, (1, 2), False, False, ())]
    leaders: dict[str, str] = {}

    def leader(sentence: str) -> str:
        while sentence in leaders:
            sentence = leaders[sentence]
        return sentence

    for pair in pairs:
        first, *others = sorted({leader(sentence) for sentence in pair})
        leaders |= dict.fromkeys(others, first)

    def split_of(sentence: str) -> str:
        part = int(hashlib.sha256(leader(sentence).encode()).hexdigest(), 16) % _PARTS
        return {0: "valid", 1: "test"}.get(part, "train")

    return [pair for pair in pairs if split_of(pair[0]) == split]
