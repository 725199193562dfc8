"""A sentence-transformers model, which gives each sentence a vector of length 1."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from transformers import AutoModel

from simtune_trainables.data.units import unit_spans
from simtune_trainables.huggingface.loading import load_weights, loading
from simtune_trainables.huggingface.origin import encoder_parts

_BATCH = 16


class Encoder:
    def __init__(self, folder: Path) -> None:
        network = folder / encoder_parts(folder)[0]
        with loading(folder):
            self.model = SentenceTransformer(
                str(folder),
                device="cpu",
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"dtype": torch.float32},
            )
        # sentence-transformers does not say which weights it had to make up.
        load_weights(AutoModel, network)
        self._prompt = self.model.prompts.get(self.model.default_prompt_name or "") or ""
        self._limit = self.model.max_seq_length or math.inf

    def embed(self, sentences: Sequence[str], device: torch.device) -> NDArray[np.float32]:
        """[sentences, width]. One that is read in several windows gets their mean, by length."""
        windows = {sentence: self.windows(sentence) for sentence in dict.fromkeys(sentences)}
        texts = list(dict.fromkeys(text for own in windows.values() for text in own))
        try:
            vectors = self.model.to(device).encode(
                texts, batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False
            )
        finally:
            # A worker keeps the model between stages, and its next training needs the GPU.
            self.model.to("cpu")
        found = dict(zip(texts, vectors, strict=True))
        sums = np.array([sum(max(1, len(t)) * found[t] for t in windows[s]) for s in sentences])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)

    def windows(self, sentence: str) -> list[str]:
        """Parts of about equal length that the model reads whole. It would cut a longer one."""
        length = len(self._pieces(self._prompt + sentence))
        if length <= self._limit or len(sentence) < 2:
            return [sentence]
        starts = [start for start, _ in unit_spans(sentence, "syllable")]
        starts = starts if len(starts) > 1 else list(range(len(sentence)))
        count = min(math.ceil(length / self._limit), len(starts))
        cuts = [starts[n * len(starts) // count] for n in range(count)]
        parts = (sentence[a:b].strip() for a, b in zip(cuts, [*cuts[1:], None], strict=True))
        return [window for part in parts if part for window in self.windows(part)]

    def unknown_share(self, sentences: Sequence[str]) -> float:
        """Of their pieces, those that stand for something that the vocabulary lacks."""
        pieces = [piece for sentence in sentences for piece in self._pieces(sentence, False)]
        return pieces.count(self.model.tokenizer.unk_token_id) / max(1, len(pieces))

    def _pieces(self, text: str, framed: bool = True) -> list[int]:
        options = {"add_special_tokens": framed, "truncation": False, "verbose": False}
        return list(self.model.tokenizer(text, **options)["input_ids"])


@functools.lru_cache(maxsize=1)
def stored_encoder(folder: Path) -> Encoder:
    """A finished stage's folder never changes, so a worker loads it once."""
    return Encoder(folder)
