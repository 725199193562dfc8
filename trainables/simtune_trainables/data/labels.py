"""What is known about a source beyond its reference: whether some system hallucinated on it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from simtune.recipe import InputError
from simtune_trainables.data.text import line_for_each, write_lines

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("hallucinated", "1", "yes", "true"), True),
    **dict.fromkeys(("clean", "0", "no", "false"), False),
    **dict.fromkeys(("", "-"), None),
}
_FILE = "labels.jsonl"


@dataclass(frozen=True)
class Label:
    hallucinated: bool | None
    """None for a sentence that is in neither subset."""
    translation: str | None = None
    """The translation that was judged."""
    score: float | None = None


def parse_judgement(text: str, place: str) -> bool | None:
    if text.lower() not in _WORDS:
        raise InputError(
            f"{place}: {text[:40]!r} is not a label; write hallucinated or 1, clean or 0, or "
            "nothing for a sentence that is neither"
        )
    return _WORDS[text.lower()]


def read_own_labels(labels: Path, translation: Path | None, length: int) -> list[Label]:
    lines = line_for_each(labels, length)
    flags = [parse_judgement(line, f"{labels}:{n}") for n, line in enumerate(lines, 1)]
    judged = line_for_each(translation, length) if translation else [None] * length
    return [Label(flag, text) for flag, text in zip(flags, judged, strict=True)]


def write_labels(folder: Path, labels: Iterable[Label]) -> None:
    write_lines(folder / _FILE, (json.dumps(asdict(label)) for label in labels))


def stored_labels(folder: Path) -> list[Label] | None:
    """Those of a `text` stage, if its split has any."""
    if not (folder / _FILE).is_file():
        return None
    return [Label(**json.loads(line)) for line in (folder / _FILE).read_text().splitlines()]
