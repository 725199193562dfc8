"""`hallucination_risk`: a logistic model of similarity, and of the loops that similarity misses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from simtune_trainables.data.units import script_of
from simtune_trainables.metrics.hallucination import tokens_of
from simtune_trainables.metrics.system import SystemOutput

LABSE = "sentence-transformers/LaBSE"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SPELT = ("Thai", "Lao", "Khmer", "Myanmar")
"""Without spaces these count in single letters, which recur in any sentence."""
_SAME_ENCODER_WITHIN = 0.05


@dataclass(frozen=True)
class Constants:
    """Each encoder's cosines have a scale of their own. `benchmarks/judges.py` fits these."""

    fingerprint: tuple[float, ...]
    bias: float
    weights: tuple[float, ...]
    """One for each of `features`."""

    def risk(self, values: Sequence[float]) -> float:
        logit = self.bias + sum(w * value for w, value in zip(self.weights, values, strict=True))
        return 100 / (1 + math.exp(-logit))


# A change to these raises the version of `RiskScores`.
CONSTANTS = {
    LABSE: Constants((88.13, 23.59, 79.53), 6.27, (-12.65, 6.29, 13.21)),
    MINILM: Constants((99.19, -6.25, 91.04), 2.32, (-7.74, 6.63, 13.91)),
}
UNFITTED = f"hallucination_risk has constants only for {' and '.join(CONSTANTS)}"


def repeated_share(words: Sequence[str], length: int) -> float:
    """Of a sentence's runs of `length` tokens, the share that it has had before."""
    tokens = [token for word in words for token in tokens_of(word)]
    runs = list(zip(*(tokens[start:] for start in range(length)), strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def features(similarity: float, words: Sequence[str], source: Sequence[str]) -> list[float]:
    """The cosine, and the shares of repeated words and bigrams beyond the source's.

    Any long sentence repeats words. Without that allowance, length would pass for a loop.
    """
    excess = (repeated_share(words, n) - repeated_share(source, n) for n in (1, 2))
    return [similarity / 100, *(max(0.0, share) for share in excess)]


def constants_for(fingerprint: Sequence[float]) -> Constants | None:
    for constants in CONSTANTS.values():
        if math.dist(constants.fingerprint, fingerprint) < _SAME_ENCODER_WITHIN:
            return constants
    return None


def risks(
    system: SystemOutput, similarities: Sequence[float | None], fingerprint: Sequence[float]
) -> tuple[list[float | None], dict[str, str]]:
    """Each sentence's, and a warning where the constants do not hold and so none has one."""
    constants = constants_for(fingerprint)
    if constants is None:
        doubt = f"{UNFITTED}, and this encoder gives other values than those did; use one of them"
    elif script := _spelt_script(system):
        doubt = (
            f"hallucination_risk counts repeated words, and this {script} text shows none; put "
            "spaces between its words"
        )
    else:
        rows = zip(similarities, system.words, system.source_words, strict=True)
        return [None if s is None else _risk(constants, s, *words) for s, *words in rows], {}
    return [None] * len(similarities), {"warning": f"{doubt}, or go by similarity"}


def _risk(
    constants: Constants, similarity: float, words: Sequence[str], source: Sequence[str]
) -> float:
    if not (any(map(tokens_of, words)) and any(map(tokens_of, source))):
        return 100.0
    return constants.risk(features(similarity, words, source))


def _spelt_script(system: SystemOutput) -> str | None:
    outputs = [translation.text for translation in system.translations]
    sides = (system.sources, system.source_unit), (outputs, system.target_unit)
    scripts = (script_of(sentences) for sentences, unit in sides if unit != "word")
    return next((script for script in scripts if script in _SPELT), None)
