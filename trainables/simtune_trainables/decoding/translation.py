"""One translated sentence, with all that metrics need to know about how it was written."""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simtune_trainables.data.text import write_lines


@dataclass(frozen=True)
class Translation:
    """Only the text is known of every system; a metric is left out where its field is None."""

    text: str
    delays: list[float] | None = None
    """For each output word, the source words read when it was known to be complete."""
    seen: list[float] | None = None
    """For each output word, the source words read when its own last piece was written."""
    piece_delays: list[int] | None = None
    """For each output piece, the source pieces read, with EOS counted on both sides."""
    source_pieces: int | None = None
    peak_attention: list[float] | None = None
    reference_log_prob: float | None = None
    attention: str | None = None
    """See `word_map`."""
    capped: bool | None = None
    """Whether the length cap ended it, so that the model had no choice."""
    character_delays: list[float] | None = None
    """For each character of an output without spaces, where the system timed them one by one."""


def word_map(
    weights: NDArray[np.floating],
    source_owners: Sequence[int],
    output_owners: Sequence[int],
    source_words: int,
    output_words: int,
) -> str:
    """Attention between pieces as a picture of words: a byte a cell, row by row, in base 64.

    The owners give each piece's word. A row is an output word, and its largest cell is 255.
    """
    rows = np.arange(output_words)[:, None] == np.array(output_owners)
    cells = rows @ weights @ (np.array(source_owners)[:, None] == np.arange(source_words))
    scaled = 255 * cells / np.maximum(cells.max(axis=1, keepdims=True, initial=0), 1e-12)
    return base64.b64encode(scaled.round().astype(np.uint8).tobytes()).decode()


def write_decoding(folder: Path, translations: Iterable[Translation], units: Sequence[str]) -> None:
    lines = (json.dumps(vars(t), ensure_ascii=False) for t in translations)
    write_lines(folder / "translations.jsonl", lines)
    (folder / "units.txt").write_text(" ".join(units))


def read_translations(folder: Path) -> list[Translation]:
    """Those of a `decoding` stage."""
    with (folder / "translations.jsonl").open(encoding="utf-8", newline="\n") as file:
        return [Translation(**json.loads(line)) for line in file]
