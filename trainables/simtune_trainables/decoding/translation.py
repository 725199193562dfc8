"""One translated sentence, with all that metrics need to know about how it was written."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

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


def write_translations(path: Path, translations: Iterable[Translation]) -> None:
    write_lines(path, (json.dumps(asdict(t), ensure_ascii=False) for t in translations))


def read_translations(path: Path) -> list[Translation]:
    with path.open(encoding="utf-8", newline="\n") as file:
        return [Translation(**json.loads(line)) for line in file]
