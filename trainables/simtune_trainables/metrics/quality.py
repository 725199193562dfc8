"""BLEU and chrF through sacreBLEU, as statistics that add up over sentences."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simtune.recipe import InputError

Statistics = list[list[float]]


def bleu_statistics(
    outputs: Sequence[str], references: Sequence[Sequence[str]], lowercase: bool, tokenize: str
) -> tuple[Statistics, str]:
    """Each sentence's statistics and the signature. `references` holds one list a reference."""
    if tokenize.startswith("moses-"):
        tokenized = _moses([outputs, *references], tokenize.removeprefix("moses-"))
        rows, signature = bleu_statistics(tokenized[0], tokenized[1:], lowercase, "none")
        return rows, signature.replace("tok:none", f"tok:{tokenize}")
    try:
        # Its warning about tokenised text is off, since such text comes here only by request.
        metric = _metric("BLEU", lowercase=lowercase, force=True, tokenize=tokenize)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"sacreBLEU could not get the model of the tokeniser {tokenize} ({error}); check the "
            "network connection, or replace ~/.sacrebleu/models by that of a machine that has it"
        ) from None
    return _statistics(metric, outputs, references)


def _moses(texts: Sequence[Sequence[str]], language: str) -> Sequence[Sequence[str]]:
    """An output and its references. A second pass would split Moses's own tokens further."""
    from sacremoses import MosesTokenizer

    from simtune_trainables.data.moses import is_tokenized

    if is_tokenized(texts[1]):
        return texts
    tokenize = functools.partial(MosesTokenizer(language).tokenize, escape=False, return_str=True)
    return [list(map(tokenize, text)) for text in texts]


def chrf_statistics(
    outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[Statistics, str]:
    return _statistics(_metric("CHRF"), outputs, references)


def _statistics(
    metric: Any, outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[Statistics, str]:
    # A blank among a sentence's references is a gap. As one of length 0, it would switch off the
    # penalty for a short output.
    rows = [tuple(filter(None, row)) if any(row) else row for row in zip(*references, strict=True)]
    found = [list(_of_sentence(metric, *pair)) for pair in zip(outputs, rows, strict=True)]
    counts = set(map(len, rows))
    metric.num_refs = counts.pop() if len(counts) == 1 else -1  # which it shows as "var"
    return found, str(metric.get_signature())


@functools.lru_cache(2**15)
def _of_sentence(metric: Any, output: str, references: tuple[str, ...]) -> Sequence[float]:
    """A sweep's models and latencies often agree on an output, and one worker scores many."""
    # sacreBLEU has no public way to its statistics. The tests hold these to its public scores.
    return tuple(metric._extract_corpus_statistics([output], [[each] for each in references])[0])


class _CorpusBleu:
    """Every score is sacreBLEU's own. Only the resamples behind an interval go through `many`."""

    def __call__(self, summed: Sequence[float]) -> float | None:
        return _score("BLEU", summed)

    def of_sentence(self, statistics: Sequence[float]) -> float | None:
        """As sacreBLEU scores one sentence: orders that it is too short for do not count."""
        return _score("BLEU", statistics, effective_order=True)

    def many(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """The same for each row, or NaN. The nth order without a match counts 1 / 2^n of one."""
        output, reference, matches, totals = sums[:, 0], sums[:, 1], sums[:, 2:6], sums[:, 6:]
        smoothed = np.where(matches > 0, matches, 0.5 ** (matches == 0).cumsum(axis=1))
        precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=1)
        brevity = np.minimum(0, 1 - reference / np.maximum(output, 1))
        scores = 100 * np.exp(precision + brevity) * (matches.any(axis=1) & totals.all(axis=1))
        return np.where(sums.any(axis=1), scores, np.nan)


bleu = _CorpusBleu()


def chrf(summed: Sequence[float]) -> float | None:
    return _score("CHRF", summed)


def _score(name: str, summed: Sequence[float], **options: bool) -> float | None:
    """Undefined, and not 0, where there is no text at all, as in an empty subset."""
    if not any(summed):
        return None
    counts = [round(count) for count in summed]
    return float(_metric(name, **options)._compute_score_from_stats(counts).score)


@functools.cache
def _metric(name: str, **options: bool | str) -> Any:
    from sacrebleu import metrics

    return getattr(metrics, name)(**options)
