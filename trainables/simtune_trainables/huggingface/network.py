"""A Hugging Face encoder-decoder as a `Network`. Its own classes run, under our masks.

The families scale their word vectors at different points, and some derive positions from the ids.
So the ids always go in, and the vectors are edited as they leave the embedding table.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, cache_utils

from simtune.recipe import InputError
from simtune_trainables.data.tokenizer import BOS, PAD
from simtune_trainables.formats import require
from simtune_trainables.huggingface.loading import load, load_weights
from simtune_trainables.huggingface.tokenizer import SHIFT, MarianTokenizer, PretrainedTokenizer
from simtune_trainables.networks import products
from simtune_trainables.networks.base import (
    IMPOSSIBLE,
    CrossAttention,
    Decoded,
    Encoded,
    Network,
    Prefix,
    causal_mask,
)
from simtune_trainables.networks.layers import Dropout, KeysValues, precise, split_heads
from simtune_trainables.networks.settings import Shape

_SECTION = ("languages", "units", "decoder_start")
_MEMORY = re.compile(r".*(EncDecAttention\.[kv]|encoder_attn\.[kv]_proj)")
_NAMES = {
    "encoder_layers": "num_layers",
    "decoder_layers": "num_decoder_layers",
    "d_model": "d_model",
    "decoder_ffn_dim": "d_ff",
    "decoder_attention_heads": "num_heads",
}
"""Of a shape's first five settings, in the other families and in T5."""


class PretrainedNetwork(Network):
    section, saves_weights, shortest = "huggingface", True, 0

    def __init__(self, model: Any, tokenizer: Any, section: Mapping[str, Any]) -> None:
        config, halves = model.config, (model.get_encoder(), model.get_decoder())
        t5, marian = config.model_type in ("t5", "mt5"), config.model_type == "marian"
        sizes = (getattr(config, name) for name in (_NAMES.values() if t5 else _NAMES))
        shape = Shape.model_construct(**dict(zip(Shape.model_fields, sizes, strict=False)))
        pieces = [half.embed_tokens.num_embeddings for half in halves]
        kind = MarianTokenizer if marian else PretrainedTokenizer
        super().__init__(shape, kind(tokenizer, section, pieces))
        products.adopt(model)
        self.model, self._halves, self._section = model, halves, section
        self._projections = [name for name, _ in model.named_modules() if _MEMORY.fullmatch(name)]
        """By name, since an adapter takes their place."""
        # A vocabulary can be sixty times the size of ours, and a beam has all of it for each state.
        self.decoding_tokens = max(1024, min(self.decoding_tokens, 2**27 // pieces[1]))
        banned = model.generation_config.bad_words_ids or ()  # Marian's padding
        self.unwritten = (*range(SHIFT), *(ids[0] + SHIFT for ids in banned if len(ids) == 1))
        if t5:
            self.usual_baseline = "zero"  # its padding vector is so long that it drowns the signal
        if config.model_type in ("marian", "mbart"):
            self.positions = config.max_position_embeddings
        for half in halves if marian else ():
            # These sinusoids are never saved, yet `from_pretrained` leaves them trainable.
            half.embed_positions.requires_grad_(False)

    @classmethod
    def open(cls, folder: Path, section: Mapping[str, Any], dropout: float | None) -> Network:
        require(section, _SECTION)
        config = load(AutoConfig, folder)
        if dropout is not None:
            config.update(
                {"dropout_rate" if hasattr(config, "dropout_rate") else "dropout": dropout}
            )
        # Only eager attention returns its weights, and has a second derivative everywhere.
        options = {"config": config, "attn_implementation": "eager", "dtype": torch.float32}
        model = load_weights(AutoModelForSeq2SeqLM, folder, **options)
        return cls(model, load(AutoTokenizer, folder), section)

    def save(self, folder: Path) -> Mapping[str, Any]:
        self.model.save_pretrained(folder)
        return self._section

    @property
    def core(self) -> nn.Module:
        model: nn.Module = self.model
        return model

    def prepare_for_training(self) -> None:
        for half in self._halves:
            half.layerdrop = 0
        for name, module in list(self.model.named_modules()):
            if isinstance(module, nn.Dropout):
                self.model.set_submodule(name, Dropout(module.p).train(module.training))

    def encode(self, source: Tensor) -> Encoded:
        real, length = source != PAD, source.shape[1]
        if length > (self.positions or length):
            raise InputError(
                f"a source has {length} pieces, and this model reads {self.positions} at most; "
                "split that line into sentences"
            )
        # Given only `real`, transformers would wait for the device to say if there is any padding.
        visible = causal_mask(length, source.device) if self.causal_encoder else real[:, None]
        mask = self._mask(visible)
        with self._edited(0):
            found = self._halves[0](self._own_ids(source), mask, output_hidden_states=True)
        head = len(self.tokenizer.frame.source_head)
        return Encoded(list(found.hidden_states[1:]), found.last_hidden_state, real, head)

    def memory(self, encoded: Encoded) -> list[KeysValues]:
        projections = map(self.model.get_submodule, self._projections)
        both = [split_heads(each(encoded.output), self.shape.heads) for each in projections]
        return list(map(KeysValues, both[::2], both[1::2]))

    def decode(
        self,
        previous: Tensor,
        attend: CrossAttention,
        cache: Sequence[KeysValues] = (),
        copies: int = 1,
        self_mask: Tensor | None = None,
    ) -> Decoded:
        if not isinstance(attend, Prefix) or copies > 1 or self_mask is not None:
            raise InputError(
                "a Hugging Face model attends in its own way; use a policy that only chooses how "
                "much to read, such as wait_k"
            )
        head, states = len(self.tokenizer.frame.source_head), []
        visible = Prefix(attend.memory, attend.delays + head, False).visible
        own, memory = (self._cache(each) for each in (cache, attend.memory))

        def keep_states(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            """After any scaling of the family's. The output layer is left nothing to do."""
            states.append(inputs[0])
            return inputs[0][:, :0]

        # Padding comes last, so the causal mask hides it. A mask made from the ids would also
        # hide T5's start token, which is its padding token.
        with self._edited(1), self.model.lm_head.register_forward_pre_hook(keep_states):
            found = self.model(
                encoder_outputs=(attend.memory[0].keys[:, 0],),  # only its length is read
                attention_mask=self._mask(visible),
                decoder_input_ids=self._own_ids(previous),
                cache=cache_utils.EncoderDecoderCache(own, memory),
                use_cache=True,
                output_attentions=attend.weights,
                output_hidden_states=True,
            )
        seen = [KeysValues(layer.keys, layer.values) for layer in own.layers]
        attention = list(found.cross_attentions) if attend.weights else []
        return Decoded(list(found.decoder_hidden_states[1:]), states[0], seen, attention)

    def log_probs(self, states: Tensor) -> Tensor:
        logits = self.model.lm_head(states)
        if (bias := getattr(self.model, "final_logits_bias", None)) is not None:
            logits = logits + bias[0]
        return nn.functional.pad(precise(logits).log_softmax(dim=-1), (SHIFT, 0), value=IMPOSSIBLE)

    def word_vectors(self, pieces: Tensor, side: int) -> Tensor:
        vectors: Tensor = self._halves[side].embed_tokens(self._own_ids(pieces))
        return vectors

    def embedding_tables(self) -> list[nn.Parameter]:
        tables = *(half.embed_tokens for half in self._halves), self.model.lm_head
        return list(dict.fromkeys(table.weight for table in tables))

    def _own_ids(self, pieces: Tensor) -> Tensor:
        ids = (pieces - SHIFT).masked_fill(pieces == PAD, self.model.config.pad_token_id)
        return ids.masked_fill(pieces == BOS, self._section["decoder_start"])

    def _mask(self, visible: Tensor) -> Tensor:
        """[batch, queries, keys] as a mask of four axes, which is added to the scores."""
        dtype = self.model.dtype
        return (~visible[:, None]).to(dtype) * torch.finfo(dtype).min

    def _cache(self, layers: Sequence[KeysValues]) -> Any:
        """A new object round our tensors, which transformers replaces and never changes."""
        cache = cache_utils.DynamicCache()
        for each in layers:
            cache.layers.append(layer := cache_utils.DynamicLayer())
            layer.lazy_initialization(each.keys, each.values)
            layer.keys, layer.values = each.keys, each.values
        return cache

    def _edited(self, side: int) -> contextlib.AbstractContextManager[Any]:
        """Both sides may share one table, so a hook lasts only for its own side's pass."""
        if (edit := self.edit) is None:
            return contextlib.nullcontext()
        table: nn.Module = self._halves[side].embed_tokens
        return table.register_forward_hook(lambda _, __, vectors: edit(side, vectors))
