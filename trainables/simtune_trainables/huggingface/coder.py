"""A Hugging Face tokenizer as a `Coder`, with its task prefix and language tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from simtune_trainables.data.coder import Coder
from simtune_trainables.data.units import Unit

SHIFT = 4
"""Added to the model's ids in our batches, so that 0 is padding whatever the model uses."""


class TokenizerCoder(Coder):
    """`frame` is the `huggingface` section of the model's description; see `importing.py`."""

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
        pieces = [piece - SHIFT for piece in body if piece >= SHIFT]
        # Only Marian has a segmentation for each side.
        own = {"use_source_tokenizer": True} if not side and self._is_marian else {}
        return " ".join(self.tokenizer.decode(pieces, skip_special_tokens=True, **own).split())

    def spell(self, pieces: Sequence[int], side: int) -> list[str]:
        ids = [piece - SHIFT for piece in pieces]
        if not side and self._is_marian:
            names = {index: name for name, index in self.tokenizer.get_src_vocab().items()}
            tokens = [names.get(index) for index in ids]
        else:
            tokens = self.tokenizer.convert_ids_to_tokens(ids)
        return [(token or "").replace("▁", " ") for token in tokens]

    @property
    def _is_marian(self) -> bool:
        return hasattr(self.tokenizer, "spm_source")
