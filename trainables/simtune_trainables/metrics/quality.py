"""BLEU and chrF through sacreBLEU, as statistics that add up over sentences."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

Statistics = list[list[float]]
_NOT_LATIN_OR_HAN = r"[^\P{L}\p{Latin}\p{Han}]"


def default_tokenizer(unspaced: bool, language: str) -> str:
    """sacreBLEU's `zh` for Chinese, single characters for other text without spaces, else `13a`."""
    if language.lower().replace("_", "-").split("-")[0] in ("zh", "zho", "cmn"):
        return "zh"
    return "char" if unspaced else "13a"


def tokenizer_for(unit: str, sentences: Sequence[str]) -> str:
    """Where the language is not known. `zh` would leave kana and Thai in unbroken runs."""
    import regex

    text = "".join(sentences[:1000])
    han, others = (len(regex.findall(scripts, text)) for scripts in (r"\p{Han}", _NOT_LATIN_OR_HAN))
    return default_tokenizer(
        unit == "character", "zh" if unit != "word" and han > 20 * others else ""
    )


def tokenizer_of(settings: Mapping[str, Any], unit: str) -> str:
    """That of a stage whose settings have `tokenize` and `language`."""
    return settings["tokenize"] or default_tokenizer(unit == "character", settings["language"])


def bleu_statistics(
    outputs: Sequence[str], references: Sequence[Sequence[str]], lowercase: bool, tokenize: str
) -> tuple[Statistics, str]:
    """Each sentence's statistics and the signature. `references` holds one list a reference."""
    from sacrebleu import BLEU

    return _statistics(BLEU(lowercase, force=True, tokenize=tokenize), outputs, references)


def chrf_statistics(
    outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[Statistics, str]:
    from sacrebleu import CHRF

    return _statistics(CHRF(), outputs, references)


def _statistics(
    metric: Any, outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[Statistics, str]:
    # sacreBLEU has no public way to its statistics. The tests hold these to its public scores.
    return metric._extract_corpus_statistics(outputs, references), str(metric.get_signature())


def bleu(summed: Sequence[float]) -> float:
    return _score("BLEU", summed)


def subset_bleu(summed: Sequence[float]) -> float | None:
    """Undefined, and not 0, where the subset is empty."""
    return bleu(summed) if any(summed) else None


def sentence_bleu(statistics: Sequence[float]) -> float:
    """As sacreBLEU scores one sentence: orders that it is too short for do not count."""
    return _score("BLEU", statistics, effective_order=True)


def chrf(summed: Sequence[float]) -> float:
    return _score("CHRF", summed)


def _score(name: str, summed: Sequence[float], **options: bool) -> float:
    counts = [round(count) for count in summed]
    return float(_metric(name, **options)._compute_score_from_stats(counts).score)


@functools.cache
def _metric(name: str, **options: bool) -> Any:
    from sacrebleu import metrics

    return getattr(metrics, name)(**options)
