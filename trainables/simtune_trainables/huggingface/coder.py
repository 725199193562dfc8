"""A Hugging Face tokenizer as a `Coder`, with its task prefix and language tokens."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from simtune_trainables.data.coder import Coder
from simtune_trainables.data.units import Unit

SHIFT = 4
"""Added to the model's ids in our batches, so that 0 is padding whatever the model uses."""
_UNKNOWN_TEXT = "⁇"


class TokenizerCoder(Coder):
    """`frame` is the `huggingface` section of the model's description; see `importing.py`."""

    marks_unknown = True

    def __init__(self, tokenizer: Any, frame: Mapping[str, Any], sizes: tuple[int, int]) -> None:
        self.tokenizer, self.frame, self._sizes = tokenizer, frame, sizes
        self._units: tuple[Unit, Unit] = tuple(frame["units"])
        self.heads, self.tails = (
            [[piece + SHIFT for piece in frame[f"{side}_{end}"]] for side in ("source", "target")]
            for end in ("head", "tail")
        )

    @property
    def units(self) -> tuple[Unit, Unit]:
        return self._units

    @property
    def unknown(self) -> int:
        return int(self.tokenizer.unk_token_id) + SHIFT

    @functools.cached_property
    def unwritable(self) -> int:
        """The id of the target's unknown piece."""
        return self.unknown

    def size(self, side: int) -> int:
        return self._sizes[side] + SHIFT

    def body(self, line: str, side: int) -> list[int]:
        text = {"text_target" if side else "text": line}
        # A sentence that spells out a special token stays text.
        found = self.tokenizer(**text, add_special_tokens=False, split_special_tokens=True)
        return [piece + SHIFT for piece in found["input_ids"]]

    def framed(self, body: Sequence[int], side: int) -> list[int]:
        return [*self.heads[side], *body, *self.tails[side]]

    def text(self, body: Sequence[int], side: int) -> str:
        """An unknown piece leaves a mark, so that a reader and the metrics see what is missing."""
        pieces, unknown = [p for p in body if p >= SHIFT], self.unwritable if side else self.unknown
        if not self.marks_unknown or unknown not in pieces:
            return " ".join(self._decode(pieces, side).split())
        parts = []
        for lacking, group in itertools.groupby(pieces, unknown.__eq__):
            run = list(group)
            spelt = "".join(self.spell(run, side))
            before, after = (" " * (end == " ") for end in (spelt[:1], spelt[-1:]))
            parts.append(_UNKNOWN_TEXT if lacking else before + self._decode(run, side) + after)
        return " ".join("".join(parts).split())

    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        return [(token or "").replace("▁", " ") for token in self._tokens(pieces, side)]

    def _tokens(self, pieces: Sequence[int], side: int) -> list[str | None]:
        return list(self.tokenizer.convert_ids_to_tokens([piece - SHIFT for piece in pieces]))

    def _decode(self, pieces: Sequence[int], side: int) -> str:
        return str(self.tokenizer.decode([p - SHIFT for p in pieces], skip_special_tokens=True))


class MarianCoder(TokenizerCoder):
    """Each side has a segmentation of its own, and may have ids of its own.

    The tokenizer would read all ids as the target's, but the special ones as the source's.
    """

    @functools.cached_property
    def unwritable(self) -> int:
        return self._ids(1)[self.tokenizer.unk_token] + SHIFT

    def _ids(self, side: int) -> Mapping[str, int]:
        tokenizer = self.tokenizer
        separate = side and tokenizer.separate_vocabs
        return dict(tokenizer.target_encoder if separate else tokenizer.get_src_vocab())

    @functools.cached_property
    def _names(self) -> list[dict[int, str]]:
        return [{i + SHIFT: name for name, i in self._ids(side).items()} for side in (0, 1)]

    def _tokens(self, pieces: Sequence[int], side: int) -> list[str | None]:
        return [self._names[side].get(piece) for piece in pieces]

    def _decode(self, pieces: Sequence[int], side: int) -> str:
        special = {None, *self.tokenizer.all_special_tokens}
        tokens = [token for token in self._tokens(pieces, side) if token not in special]
        segmentation = self.tokenizer.spm_target if side else self.tokenizer.spm_source
        return str(segmentation.decode_pieces(tokens)).replace("▁", " ")
