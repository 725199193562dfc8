"""A Hugging Face encoder-decoder as a `Network`.

The families scale their word vectors at different points, and some derive positions from the ids.
So the ids always go in, and the vectors are edited as they leave the embedding table.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from simtune_trainables.data.batches import Batch
from simtune_trainables.huggingface.coder import SHIFT, TokenizerCoder
from simtune_trainables.losses.cross_entropy import cross_entropy
from simtune_trainables.models.layers import precise
from simtune_trainables.models.network import Edit, Network
from simtune_trainables.policies.base import Lesson, Outcome, Pass, Term


class PretrainedNetwork(Network):
    def __init__(self, model: Any, coder: TokenizerCoder) -> None:
        super().__init__()
        self.model, self._coder = model, coder
        self.forced_steps = len(coder.heads[1])
        self._edit: Edit | None = None
        if model.config.model_type in ("t5", "mt5"):
            self.usual_baseline = "zero"  # its padding vector is so long that it drowns the signal

    def own_ids(self, pieces: Tensor) -> Tensor:
        return (pieces - SHIFT).masked_fill(pieces == 0, self.model.config.pad_token_id)

    def encoder_states(self, source: Tensor) -> Tensor:
        with self._edited(0):
            encoded = self.model.get_encoder()(self.own_ids(source), attention_mask=source != 0)
        states: Tensor = encoded.last_hidden_state
        return states

    def train_pass(self, batch: Batch, lesson: Lesson) -> Outcome:
        encoded, states = self.encoder_states(batch.source), []
        start = self._coder.frame["decoder_start"]
        previous = nn.functional.pad(self.own_ids(batch.target)[:, :-1], (1, 0), value=start)

        def real_positions(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            states.append(inputs[0][batch.target_mask])
            return states[0]

        # Padding comes last, so the causal mask hides it. A mask made from the ids would also
        # hide T5's start token, which is its padding token.
        with self._edited(1), self.model.lm_head.register_forward_pre_hook(real_positions):
            result = self.model(
                encoder_outputs=(encoded,),
                attention_mask=batch.source_mask,
                decoder_input_ids=previous,
                use_cache=False,
                output_attentions=lesson.attention,
            )
        log_probs = precise(result.logits).log_softmax(dim=-1)
        loss = cross_entropy(log_probs, batch.target_pieces - SHIFT, lesson.label_smoothing)
        attention = list(result.cross_attentions) if lesson.attention else []
        again = functools.partial(self._log_probs, states[0])
        return Outcome([Pass([], [], log_probs, attention, again)], {"ce": Term(loss)})

    def _log_probs(self, states: Tensor, rows: Tensor) -> Tensor:
        """With a column for each of our ids."""
        logits = self.model.lm_head(states[rows]) + getattr(self.model, "final_logits_bias", 0)
        return nn.functional.pad(precise(logits).log_softmax(dim=-1), (SHIFT, 0))

    @contextlib.contextmanager
    def editing(self, edit: Edit) -> Iterator[None]:
        self._edit = edit
        try:
            yield
        finally:
            self._edit = None

    def _edited(self, side: int) -> contextlib.AbstractContextManager[Any]:
        """Both sides may share one table, so a hook lasts only for its own side's pass."""
        if (edit := self._edit) is None:
            return contextlib.nullcontext()
        return self._table(side).register_forward_hook(lambda _, __, vectors: edit(side, vectors))

    def _table(self, side: int) -> nn.Module:
        half = self.model.get_decoder() if side else self.model.get_encoder()
        table: nn.Module = half.embed_tokens
        return table

    def padding_vector(self, side: int) -> Tensor:
        padding = torch.tensor(self.model.config.pad_token_id, device=self.device)
        vector: Tensor = self._table(side)(padding)
        return vector

    def counted_source(self, batch: Batch) -> Tensor:
        """Without the task prefix and the language token, which may follow the end mark."""
        positions = torch.arange(batch.source.shape[1], device=batch.source.device)
        ends = batch.source_mask.sum(dim=1, keepdim=True) - (len(self._coder.tails[0]) - 1)
        return (positions >= len(self._coder.heads[0])) & (positions < ends)
