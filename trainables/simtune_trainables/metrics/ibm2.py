"""A word aligner in the manner of IBM Model 2, with a fixed prior for the diagonal.

Common aligners link nearly every word, which hides hallucinations. Here the null word emits the
target language's unigram distribution, so a word links only where some source word explains it
better than chance, and lies near enough to the diagonal.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simtune_trainables.data.units import Unit, split_units
from simtune_trainables.metrics.hallucination import Links, tokens_of

PASSES = 5
TENSION = 4.0
NULL_IN_TRAINING = 0.08
WIDENING, MARGIN = 0.25, 1.2
IDENTICAL = 0.5
"""The least probability of a string given itself, which links unseen names and numbers."""
MAX_CELLS = 30_000_000
"""Training takes pairs until their source-by-target grids hold this many cells in all."""
_UNSEEN = 1e-12
"""The chance of a token that the training text lacks."""
_CELLS_AT_ONCE = 2**18

Words = Sequence[str]
Weighing = Callable[[range, int, int], tuple[range, NDArray[np.float64]]]
"""From some target positions and the two lengths, to source positions and [target, source] weights.

A token links if, for some source token, weight × p(target | source) is above its own chance.
"""


def prior(rows: range, source_length: int, target_length: int) -> NDArray[np.float64]:
    """[target, source], with rows that sum to 1."""
    source = (np.arange(source_length) + 0.5) / source_length
    target = (np.array(rows) + 0.5) / target_length
    weights = np.exp(-TENSION * np.abs(target[:, None] - source))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def near_the_diagonal(
    rows: range, source_length: int, target_length: int
) -> tuple[range, NDArray[np.float64]]:
    """By the distance in tokens, so that a word needs the same evidence in any sentence.

    The prior would not do: it shares a weight of 1 among all source tokens, so each gets less in a
    long sentence. The width grows a little, as long translations stray further from the diagonal.
    It counts the shorter side's tokens, so that it is no narrower for a source in characters.
    """
    shorter = min(source_length, target_length)
    width = shorter**WIDENING * source_length / shorter
    diagonal = (np.array(rows) + 0.5) * source_length / target_length - 0.5
    reach = 1 - width * np.log(_UNSEEN)  # nothing can link from further away
    columns = range(max(0, int(diagonal[0] - reach)), min(source_length, int(diagonal[-1] + reach)))
    return columns, np.exp(-np.abs(diagonal[:, None] - np.array(columns)) / width) / MARGIN


def _tokens(words: Words, unit: Unit = "word") -> tuple[list[str], list[int]]:
    """A sentence's tokens, and the index of the word that each comes from."""
    found = [
        (token, index)
        for index, word in enumerate(words)
        for part in ([word] if unit == "word" else split_units(word, unit))
        for token in tokens_of(part)
    ]
    return [token for token, _ in found], [index for _, index in found]


@dataclass(frozen=True, eq=False)
class Aligner:
    source_ids: dict[str, int]
    target_ids: dict[str, int]
    pairs: NDArray[np.int64]
    """Sorted codes, source id × target types + target id, of the tokens that ever met."""
    translation: NDArray[np.float64]
    """p(target | source) for each of `pairs`."""
    unigram: NDArray[np.float64]
    sentences: int
    units: Sequence[Unit] = ("word", "word")
    """Those that it learnt its two sides in. It splits larger ones into these."""
    weighing: Weighing = near_the_diagonal

    @staticmethod
    def train(sentences: Iterable[tuple[Words, Words]]) -> "Aligner":
        source_ids: dict[str, int] = {}
        target_ids: dict[str, int] = {}
        encoded, cells = [], 0
        for source_words, target_words in sentences:
            source, target = _tokens(source_words)[0], _tokens(target_words)[0]
            if 0 < len(source) * len(target) <= MAX_CELLS:
                source_row = np.array([source_ids.setdefault(t, len(source_ids)) for t in source])
                target_row = np.array([target_ids.setdefault(t, len(target_ids)) for t in target])
                encoded.append((source_row, target_row))
                cells += len(source) * len(target)
            if cells > MAX_CELLS:
                break
        if not encoded:
            return Aligner({}, {}, np.zeros(0, np.int64), np.zeros(0), np.zeros(0), 0)
        return Aligner(source_ids, target_ids, *_estimate(encoded, len(target_ids)), len(encoded))

    def align(self, source_words: Words, target_words: Words) -> Links:
        """Give each target word the source word that best explains one of its tokens, or none."""
        source, source_owners = _tokens(source_words, self.units[0])
        target, target_owners = _tokens(target_words, self.units[1])
        if not source or not target:
            return set()
        odds, partners = self._best_partners(source, target)
        # In rising order of odds, so that each word keeps the link of its best token.
        best = {
            target_owners[j]: source_owners[partners[j]]
            for j in np.argsort(odds, kind="stable")
            if odds[j] > 1
        }
        return {(source_word, target_word) for target_word, source_word in best.items()}

    def _best_partners(
        self, source: Words, target: Words
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Each target token's best odds and source token. A few rows at a time bound the memory."""
        s = np.array([self.source_ids.get(token, -1) for token in source])
        t = np.array([self.target_ids.get(token, -1) for token in target])
        numbers = {token: index for index, token in enumerate(source)}
        source_strings, target_strings = (
            np.array([numbers.get(token, -1) for token in side]) for side in (source, target)
        )
        scores, partners = np.zeros(len(t)), np.zeros(len(t), np.int64)
        step = max(1, _CELLS_AT_ONCE // len(s))
        for start in range(0, len(t), step):
            rows = range(start, min(len(t), start + step))
            columns, weights = self.weighing(rows, len(s), len(t))
            identical = target_strings[rows, None] == source_strings[columns]
            weights *= np.maximum(self._probability(s[columns], t[rows]), IDENTICAL * identical)
            scores[rows] = weights.max(axis=1)
            partners[rows] = columns.start + weights.argmax(axis=1)
        chance = np.full(len(t), _UNSEEN)
        chance[t >= 0] = self.unigram[t[t >= 0]]
        return scores / chance, partners

    def _probability(self, s: NDArray[np.int64], t: NDArray[np.int64]) -> NDArray[np.float64]:
        """[target, source], of ids that are -1 for a token that it never saw."""
        known = (t[:, None] >= 0) & (s >= 0)
        codes = (s * len(self.target_ids) + t[:, None])[known]
        at = np.searchsorted(self.pairs, codes).clip(max=len(self.pairs) - 1)
        probability = np.zeros(known.shape)
        probability[known] = self.translation[at] * (self.pairs[at] == codes)
        return probability

    def align_all(self, sources: Sequence[Words], targets: Sequence[Words]) -> list[Links]:
        pairs = zip(map(tuple, sources), map(tuple, targets), strict=True)
        return [set(self._remembered(*pair)) for pair in pairs]

    @functools.cached_property
    def _remembered(self) -> Callable[[Words, Words], Links]:
        """Each row of a sweep has the same references, and many of the same outputs."""
        return functools.lru_cache(2**13)(self.align)

    def knows(self, word: str, side: int = 1) -> bool:
        known = self.target_ids if side else self.source_ids
        return any(token in known for token in _tokens([word], self.units[side])[0])

    def save(self, folder: Path) -> None:
        about = [list(self.source_ids), list(self.target_ids), self.sentences, *self.units]
        (folder / "tokens.json").write_text(json.dumps(about))
        for name in ("pairs", "translation", "unigram"):
            np.save(folder / f"{name}.npy", getattr(self, name))

    @staticmethod
    def open(folder: Path) -> "Aligner":
        source, target, sentences, *units = json.loads((folder / "tokens.json").read_text())
        return Aligner(
            dict(zip(source, itertools.count())),
            dict(zip(target, itertools.count())),
            np.load(folder / "pairs.npy"),
            np.load(folder / "translation.npy"),
            np.load(folder / "unigram.npy"),
            sentences,
            units,
        )


def _estimate(
    sentences: Sequence[tuple[NDArray[np.int64], NDArray[np.int64]]], target_types: int
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
    """EM over flat arrays that hold one cell for each source and target token of each pair."""
    codes = np.concatenate([(s * target_types + t[:, None]).ravel() for s, t in sentences])
    pairs, cell_pair = np.unique(codes, return_inverse=True)
    shapes = [(len(s), len(t)) for s, t in sentences]
    priors = {(s, t): (1 - NULL_IN_TRAINING) * prior(range(t), s, t).ravel() for s, t in {*shapes}}
    cell_prior = np.concatenate([priors[shape] for shape in shapes])
    targets = np.concatenate([t for _, t in sentences])
    row_widths = np.repeat([s for s, _ in shapes], [t for _, t in shapes])
    unigram = np.bincount(targets) / len(targets)
    pair_source = pairs // target_types

    translation = np.full(len(pairs), 1 / target_types)
    for _ in range(PASSES):
        weights = cell_prior * translation[cell_pair]
        totals = np.add.reduceat(weights, row_widths.cumsum() - row_widths)
        weights /= np.repeat(totals + NULL_IN_TRAINING * unigram[targets], row_widths)
        counts = np.bincount(cell_pair, weights)
        translation = counts / np.bincount(pair_source, counts)[pair_source]
    return pairs, translation, unigram
