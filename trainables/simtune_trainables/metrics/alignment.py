"""HR and its kin: the aligner's training, its links, and whether it is fit to judge."""

import functools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from simtune.recipe import InputError
from simtune_trainables.data.text import spread
from simtune_trainables.data.units import Unit, split_units, unit_of
from simtune_trainables.metrics.hallucination import (
    HALLUCINATED_ABOVE,
    Links,
    hallucination_rate,
    tokens_of,
)
from simtune_trainables.metrics.ibm2 import Aligner
from simtune_trainables.metrics.sentences import mean_of, percent_of
from simtune_trainables.metrics.system import SystemOutput
from simtune_trainables.stages import Statistics

ALIGNER_PAIRS = 50_000
LONGEST_SENTENCE = 500
"""In units. Learning from a pair takes memory for the product of its two lengths."""
_LINKS_FILE = "links.json"


class AnyAligner(Protocol):
    def align_all(
        self, sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
    ) -> list[Links]: ...


def train_aligner(
    sources: Iterable[str], targets: Iterable[str], length: int, longest: float = LONGEST_SENTENCE
) -> Aligner:
    """On a sample that is spread over the `length` pairs."""
    sides = [spread(side, length, ALIGNER_PAIRS) for side in (sources, targets)]
    units = tuple(map(unit_of, sides))
    pairs = tuple(
        pair
        for pair in zip(*sides, strict=True)
        if max(map(len, pair)) <= longest or max(map(len, map(split_units, pair, units))) <= longest
    )
    return _trained(pairs, units)


@functools.lru_cache(maxsize=1)
def _trained(pairs: tuple[tuple[str, str], ...], units: tuple[Unit, Unit]) -> Aligner:
    """A worker's trainings mostly validate with the same one."""
    words = ((split_units(s, units[0]), split_units(t, units[1])) for s, t in pairs)
    return replace(Aligner.train(words), units=units)


def link_statistics(system: SystemOutput, links: Sequence[Links]) -> Statistics:
    """The metrics of alignments between the sources and the outputs."""
    rates = list(map(hallucination_rate, system.words, links))
    found = {
        "hr": mean_of(rates),
        "phs": percent_of(None if r is None else r > HALLUCINATED_ABOVE for r in rates),
    }
    if system.has("seen"):
        seen = [t.seen for t in system.translations]
        found["hr_prefix"] = mean_of(map(hallucination_rate, system.words, links, seen))
    return found


def aligner_statistics(system: SystemOutput, aligner: AnyAligner) -> Statistics:
    """The figures that say how far an aligner can be trusted."""
    found = {}
    if isinstance(aligner, Aligner):
        _check_units(system, aligner)
        found["unknown_words"] = np.array(_unknown(system.words, aligner, 1), dtype=np.float64)
    if system.references:
        links = aligner.align_all(system.source_words, system.reference_words)
        found["hr_reference"] = mean_of(map(hallucination_rate, system.reference_words, links))
    return found


def _check_units(system: SystemOutput, aligner: Aligner) -> None:
    ours = system.source_unit, system.target_unit
    for side, learnt, unit in zip(("source", "target"), aligner.units, ours, strict=True):
        if learnt == "word" != unit:
            raise InputError(
                f"the aligner learnt the {side} in words, and this system counts it in {unit}s, so "
                "HR would be wrong; give the aligner text that is not segmented "
                "(evaluate.aligner.train, or --align-on), or use the aligner mbert"
            )


def _unknown(
    sentences: Iterable[Sequence[str]], aligner: Aligner, side: int
) -> list[tuple[int, int]]:
    """For each sentence, 100 × the words that the aligner never saw, and all words."""
    knows = functools.cache(aligner.knows)
    new = ([not knows(w, side) for w in words if tokens_of(w)] for words in sentences)
    return [(100 * sum(flags), len(flags)) for flags in new]


@dataclass(frozen=True)
class Judgement:
    statistics: Statistics
    notes: dict[str, str]
    links: Sequence[Links] | None
    """None where the aligner is not fit to judge."""

    @staticmethod
    def of(system: SystemOutput, links: Sequence[Links]) -> "Judgement":
        """By a user's own links."""
        notes = {"aligner": "the system's own file"}
        return Judgement(link_statistics(system, links), notes, links)


def judge(system: SystemOutput, aligner: AnyAligner, name: str | None = None) -> Judgement:
    """HR and what rests on it, undefined if the aligner fails on most correct translations.

    `name` is that of an embedding aligner's model.
    """
    trust = aligner_statistics(system, aligner)
    about = described(aligner, name)
    if not (doubt := _doubt(system, aligner, trust)):
        links = aligner.align_all(system.source_words, system.words)
        return Judgement(link_statistics(system, links) | trust, {"aligner": about}, links)
    names = link_statistics(system, [set() for _ in system.words])
    undefined = dict.fromkeys(names, mean_of(None for _ in system.words))
    warning = f"HR and what rests on it are undefined, {doubt}"
    return Judgement(undefined | trust, {"aligner": about, "warning": warning}, None)


def described(aligner: AnyAligner, name: str | None) -> str:
    if isinstance(aligner, Aligner):
        return f"IBM-2, trained on {aligner.sentences} pairs"
    return f"mbert, {name or 'from a folder'}"


def trusted_reference_links(
    system: SystemOutput, aligner: AnyAligner
) -> tuple[list[Links], str | None]:
    """The links between sources and first references, and any reason not to use them."""
    if isinstance(aligner, Aligner):
        _check_units(system, aligner)
    links = aligner.align_all(system.source_words, system.reference_words)
    rates = mean_of(map(hallucination_rate, system.reference_words, links))
    return links, _doubt(system, aligner, {"hr_reference": rates})


def _doubt(system: SystemOutput, aligner: AnyAligner, trust: Statistics) -> str | None:
    """Why the aligner is not fit to judge, with the remedy.

    Without references, the source shows it: a word that is new to it cannot be linked.
    """
    if system.references:
        rates = trust["hr_reference"].tolist()
        fault = "takes {:.0%} of the references for hallucinations"
    elif isinstance(aligner, Aligner):
        rates = _unknown(system.source_words, aligner, 0)
        fault = "lacks over a fifth of the words in {:.0%} of the sources"
    else:
        return None
    failed = [total > HALLUCINATED_ABOVE * count for total, count in rates if count]
    if 2 * sum(failed) <= len(failed):
        return None
    remedy = "use the aligner mbert, or" if isinstance(aligner, Aligner) else "in place of mbert,"
    return (
        f"since the aligner {fault.format(sum(failed) / len(failed))}; {remedy} train ibm2 on "
        "more text like this (evaluate.aligner.train, or --align-on)"
    )


def store_links(folder: Path, links: Sequence[Links]) -> None:
    (folder / _LINKS_FILE).write_text(json.dumps(list(map(sorted, links))))


def read_stored_links(folder: Path) -> list[Links]:
    return [{(s, t) for s, t in own} for own in json.loads((folder / _LINKS_FILE).read_text())]
