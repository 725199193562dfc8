"""What `fairseq-generate` and `fairseq-interactive` print: numbered lines, in any order."""

import re
from collections.abc import Iterable

from simtune.recipe import InputError

_LINE = re.compile(r"([STHD])-(\d+)\t(.*)", re.DOTALL)
_SCORE = re.compile(r"^-?(?:[\d.]+(?:e[-+]?\d+)?|inf|nan)(?:\t|\s*$)")
# D is the detokenised form of H.
_LETTERS = {"source": "S", "reference": "T", "output": "DH"}


def is_fairseq(first_lines: Iterable[str]) -> bool:
    return any(map(_LINE.match, first_lines))


def fairseq_sentences(lines: Iterable[str], role: str, name: object) -> list[str]:
    """In the order of the test set. Of several outputs for a sentence, the best comes first."""
    found: dict[str, dict[int, str]] = {}
    for match in filter(None, map(_LINE.match, lines)):
        text = _SCORE.sub("", match[3]) if match[1] in _LETTERS["output"] else match[3]
        found.setdefault(match[1], {}).setdefault(int(match[2]), text)
    letter = next((letter for letter in _LETTERS[role] if letter in found), None)
    if letter is None:
        raise InputError(
            f"{name} is fairseq's output, but has no {_LETTERS[role][0]}- line for the {role}; "
            f"give the {role}'s own file"
        )
    numbered = found[letter]
    for number in range(1 + max(map(max, found.values()))):
        if number not in numbered:
            raise InputError(
                f"{name} has no line {letter}-{number}; give all of fairseq's output, from a run "
                "that skipped no sentence"
            )
        if role != "output" and "<unk>" in numbered[number]:
            raise InputError(
                f"{name}: fairseq wrote <unk> for a word of {letter}-{number}; give the {role}'s "
                "own file"
            )
    return [numbered[number] for number in range(len(numbered))]
