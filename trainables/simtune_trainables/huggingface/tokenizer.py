"""A Hugging Face tokenizer as one of ours, with its task prefix and language tokens."""

import bisect
import copy
import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from simtune_trainables.data.tokenizer import UNKNOWN_TEXT, Frame, Output, Tokenizer
from simtune_trainables.data.units import is_whole_character, split_units

SHIFT = 4
"""Added to the model's own ids, since ours keep the first four free."""


class PretrainedTokenizer(Tokenizer):
    """`section` is that of the model's description; see `importing.py`."""

    unwritable: int
    _marks_unknown = True

    def __init__(self, wrapped: Any, section: Mapping[str, Any], sizes: Sequence[int]) -> None:
        self.wrapped, self._sizes, self.units = wrapped, sizes, tuple(section["units"])
        source_head, source_tail, target_head, (end,) = (
            tuple(piece + SHIFT for piece in section[f"{side}_{part}"])
            for side, part in itertools.product(("source", "target"), ("head", "tail"))
        )
        self.frame = Frame(source_head, source_tail, target_head, end)
        self.unknown = self.unwritable = wrapped.unk_token_id + SHIFT

    def size(self, side: int) -> int:
        return self._sizes[side] + SHIFT

    def save(self, folder: Path) -> None:
        self.wrapped.save_pretrained(folder)

    def body(self, line: str, side: int) -> list[int]:
        text = {"text_target" if side else "text": line}
        # A sentence that spells out a special token stays text.
        found = self.wrapped(**text, add_special_tokens=False, split_special_tokens=True)
        return [piece + SHIFT for piece in found["input_ids"]]

    def units_read(self, line: str) -> list[int]:
        """As far as the pieces' spelling shows."""
        count = len(split_units(line, self.units[0]))
        texts = itertools.accumulate(self.spell(self.body(line, 0), 0))
        begun = (len(split_units(text, self.units[0])) + text.endswith(" ") for text in texts)
        return [*(max(1, min(number, count)) for number in begun), count]

    def output(self, body: Sequence[int]) -> Output:
        text, unit = self.text(body, 1), self.units[1]
        # The spelling of a byte or of a special token is not what it adds to the text.
        counts = (
            len(split_units(self.text(body[:end], 1), unit)) + (spelt == " ")
            for end, spelt in enumerate(self.spell(body, 1), 1)
        )
        begun, last_piece, known_at = list(itertools.accumulate(counts, max)), [], []
        for number, word in enumerate(split_units(text, unit), 1):
            first, after = bisect.bisect_left(begun, number), bisect.bisect_right(begun, number)
            whole = unit != "word" and is_whole_character(word)
            last_piece.append(first if whole else max(first, after - 1))
            known_at.append(first if whole else after)
        return Output(text, last_piece, known_at)

    def for_validation(self) -> Self:
        unmarked = copy.copy(self)
        unmarked._marks_unknown = False
        return unmarked

    def text(self, body: Sequence[int], side: int) -> str:
        """An unknown piece leaves a mark, so that a reader and the metrics see what is missing."""
        pieces, unknown = [p for p in body if p >= SHIFT], self.unwritable if side else self.unknown
        if not self._marks_unknown or unknown not in pieces:
            return " ".join(self._decode(pieces, side).split())
        parts = []
        for lacking, group in itertools.groupby(pieces, unknown.__eq__):
            run = list(group)
            spelt = "".join(self.spell(run, side))
            before, after = (" " * (end == " ") for end in (spelt[:1], spelt[-1:]))
            parts.append(UNKNOWN_TEXT if lacking else before + self._decode(run, side) + after)
        return " ".join("".join(parts).split())

    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        return [(token or "").replace("▁", " ") for token in self._tokens(pieces, side)]

    def _tokens(self, pieces: Sequence[int], side: int) -> list[str | None]:
        return list(self.wrapped.convert_ids_to_tokens([piece - SHIFT for piece in pieces]))

    def _decode(self, pieces: Sequence[int], side: int) -> str:
        return str(self.wrapped.decode([p - SHIFT for p in pieces], skip_special_tokens=True))


class MarianTokenizer(PretrainedTokenizer):
    """Each side has a segmentation of its own, and may have ids of its own.

    The tokenizer would read all ids as the target's, but the special ones as the source's.
    """

    def __init__(self, wrapped: Any, section: Mapping[str, Any], sizes: Sequence[int]) -> None:
        super().__init__(wrapped, section, sizes)
        self.unwritable = self._ids(1)[wrapped.unk_token] + SHIFT

    def _ids(self, side: int) -> Mapping[str, int]:
        tokenizer = self.wrapped
        separate = side and tokenizer.separate_vocabs
        return dict(tokenizer.target_encoder if separate else tokenizer.get_src_vocab())

    @functools.cached_property
    def _names(self) -> list[dict[int, str]]:
        return [{i + SHIFT: name for name, i in self._ids(side).items()} for side in (0, 1)]

    def _tokens(self, pieces: Sequence[int], side: int) -> list[str | None]:
        return [self._names[side].get(piece) for piece in pieces]

    def _decode(self, pieces: Sequence[int], side: int) -> str:
        special = {None, *self.wrapped.all_special_tokens}
        tokens = [token for token in self._tokens(pieces, side) if token not in special]
        segmentation = self.wrapped.spm_target if side else self.wrapped.spm_source
        return str(segmentation.decode_pieces(tokens)).replace("▁", " ")
