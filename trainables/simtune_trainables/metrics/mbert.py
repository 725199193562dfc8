"""A word aligner that needs no parallel text: multilingual BERT's pieces, matched by cosine.

The matching is itermax (Jalili Sabet et al. 2020). It would link nearly every word, so a link also
needs a cosine above `THRESHOLD`.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from simtune.recipe import InputError
from simtune_trainables.data.batches import by_length, pad
from simtune_trainables.huggingface.loading import load, load_weights
from simtune_trainables.metrics.hallucination import Links

LAYER, THRESHOLD = 8, 0.6
MOST_PIECES = 5_000
"""In a sentence. Matching takes memory for the product of the two lengths."""
_ROUNDS, _DISCOUNT = 2, 0.9
_BATCH_TOKENS, _PAIRS_AT_ONCE = 2048, 512

Words = Sequence[str]


def itermax(cosines: Tensor) -> Tensor:
    """Pieces that are each other's best match; then the same again among those still free."""
    linked, weights = torch.zeros_like(cosines, dtype=torch.bool), torch.ones_like(cosines)
    for _ in range(_ROUNDS):
        scores = (cosines + 1) * weights
        best = (scores == scores.amax(dim=0)) & (scores == scores.amax(dim=1, keepdim=True))
        linked |= best & (weights > 0)
        free = (~linked.any(dim=0)).to(cosines) + (~linked.any(dim=1, keepdim=True)).to(cosines)
        weights = (_DISCOUNT * free).clamp(max=1)
    return linked


class EmbeddingAligner:
    def __init__(self, origin: Path, device: torch.device) -> None:
        self.tokenizer = load(AutoTokenizer, origin)
        options = {"num_hidden_layers": LAYER, "add_pooling_layer": False, "dtype": torch.float32}
        self.model = load_weights(AutoModel, origin, **options).to(device).eval()

    def align_all(self, sources: Sequence[Words], targets: Sequence[Words]) -> list[Links]:
        found = []
        for start in range(0, len(sources), _PAIRS_AT_ONCE):
            sides = (
                self._embed(side[start : start + _PAIRS_AT_ONCE]) for side in (sources, targets)
            )
            for (source, source_owners), (target, target_owners) in zip(*sides, strict=True):
                pairs = []
                if source_owners and target_owners:
                    cosines = source @ target.T
                    pairs = (itermax(cosines) & (cosines > THRESHOLD)).nonzero().tolist()
                found.append({(source_owners[s], target_owners[t]) for s, t in pairs})
        return found

    @torch.no_grad()
    def _embed(self, sentences: Sequence[Words]) -> list[tuple[Tensor, list[int]]]:
        """Each piece's unit vector, and its word. A long sentence goes in several windows."""
        tokenizer, room = self.tokenizer, self.model.config.max_position_embeddings - 4
        windows, places, owners = [], [], []
        for index, words in enumerate(sentences):
            options = {"add_special_tokens": False, "split_special_tokens": True}
            by_word = tokenizer(list(words), **options).input_ids if words else []
            owners.append([word for word, pieces in enumerate(by_word) for _ in pieces])
            pieces = list(itertools.chain.from_iterable(by_word))
            if len(pieces) > MOST_PIECES:
                raise InputError(
                    f"the sentence that begins {' '.join(words)[:40]!r} has over {MOST_PIECES:,} "
                    "pieces, the limit of the aligner mbert; split it, or use the aligner ibm2"
                )
            for start in range(0, len(pieces), room):
                part = pieces[start : start + room]
                windows.append([tokenizer.cls_token_id, *part, tokenizer.sep_token_id])
                places.append(index)
        lengths, states = list(map(len, windows)), {}
        for group in by_length(lengths, _BATCH_TOKENS):
            ids = pad([windows[i] for i in group]).to(self.model.device)
            real = pad([[1] * lengths[i] for i in group]).to(ids.device)
            hidden = self.model(ids, attention_mask=real).last_hidden_state
            for i, row in zip(group, torch.nn.functional.normalize(hidden, dim=-1), strict=True):
                states[i] = row[1 : lengths[i] - 1].cpu()
        parts: list[list[Tensor]] = [[torch.zeros(0)] for _ in sentences]
        for window, index in enumerate(places):
            parts[index].append(states[window])
        return [(torch.cat(part), words) for part, words in zip(parts, owners, strict=True)]
