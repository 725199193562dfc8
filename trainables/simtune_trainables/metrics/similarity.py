"""How close each output is to its source in meaning, by a multilingual sentence encoder."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from simtune_trainables.metrics.hallucination import tokens_of

if TYPE_CHECKING:
    import torch

    from simtune_trainables.huggingface.encoder import Encoder

_MOST_UNKNOWN = 0.2
_PROBES = (
    ("Der Hund schläft im Garten.", "The dog sleeps in the garden."),
    ("Der Hund schläft im Garten.", "Taxes rose sharply last year."),
    ("今天下午可能会下雨。", "It may rain this afternoon, it may rain."),
)


def has_words(sentence: str) -> bool:
    return any(map(tokens_of, sentence.split()))


def vectors_of(
    sentences: Sequence[str], encoder: "Encoder", device: "torch.device"
) -> dict[str, NDArray[np.float32]]:
    """Of those that have words."""
    wanted = list(dict.fromkeys(filter(has_words, sentences)))
    return dict(zip(wanted, encoder.embed(wanted, device), strict=True)) if wanted else {}


def similarities(
    sources: Sequence[str], outputs: Sequence[str], vectors: Mapping[str, NDArray[np.float32]]
) -> list[float | None]:
    """Cosines × 100. An encoder finds some likeness even to silence, so silence gets 0 by rule."""

    def similarity(source: str, output: str) -> float | None:
        if has_words(source) and has_words(output):
            return 100 * min(1.0, float(vectors[source] @ vectors[output]))
        return 0.0 if has_words(source) or has_words(output) else None

    return [similarity(*pair) for pair in zip(sources, outputs, strict=True)]


def fingerprint(encoder: "Encoder", device: "torch.device") -> list[float]:
    """What it makes of a few fixed pairs. A name may get new weights, and a folder has no name."""
    first, second = (encoder.embed(side, device) for side in zip(*_PROBES, strict=True))
    return [100 * float(cosine) for cosine in (first * second).sum(axis=1)]


def vocabulary_notes(
    sources: Sequence[str], outputs: Sequence[str], encoder: "Encoder"
) -> dict[str, str]:
    """To an encoder, all sentences in a script that it lacks are alike."""
    for side, sentences in {"sources": sources, "outputs": outputs}.items():
        if (share := encoder.unknown_share(sentences)) > _MOST_UNKNOWN:
            return {
                "warning": f"the encoder's vocabulary lacks {share:.0%} of the pieces of the "
                f"{side}, so similarity says little; choose an encoder that knows their language "
                "(evaluate.similarity.model, or --similarity)"
            }
    return {}
