"""Transformer layers. Tensors are batch first, and in every mask True means visible."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from simtune_trainables.networks.products import Linear
from simtune_trainables.networks.settings import Shape


@dataclass
class KeysValues:
    """Projected keys and values, each [batch, heads, length, head width]."""

    keys: Tensor
    values: Tensor

    def extend(self, more: "KeysValues") -> "KeysValues":
        return KeysValues(
            torch.cat([self.keys, more.keys], dim=2), torch.cat([self.values, more.values], dim=2)
        )

    def select(self, sentences: Tensor) -> "KeysValues":
        return KeysValues(self.keys[sentences], self.values[sentences])


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def split_heads(states: Tensor, heads: int) -> Tensor:
    """[batch, length, width] to [batch, heads, length, head width]"""
    return states.view(*states.shape[:2], heads, -1).transpose(1, 2)


def precise(values: Tensor) -> Tensor:
    """In float32 or better, for arithmetic that bf16 would ruin."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def masked_softmax(scores: Tensor, visible: Tensor) -> Tensor:
    return scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(dim=-1)


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query, self.key, self.value = (
            linear(shape.width, shape.width, gain=0.5**0.5) for _ in range(3)
        )
        self.output = linear(shape.width, shape.width)

    def project(self, states: Tensor) -> KeysValues:
        return KeysValues(*(split_heads(p(states), self.heads) for p in (self.key, self.value)))

    def scores(self, states: Tensor, memory: KeysValues) -> Tensor:
        """Scaled dot products, [batch, heads, queries, keys]."""
        queries = split_heads(self.query(states), self.heads)
        scale: float = queries.shape[-1] ** -0.5
        return precise(queries @ memory.keys.transpose(2, 3)) * scale

    def mix(self, weights: Tensor, memory: KeysValues) -> Tensor:
        """The block's output for attention `weights` [batch, heads, queries, keys]."""
        return self._join_heads(weights.to(memory.values.dtype) @ memory.values)

    def forward(self, states: Tensor, memory: KeysValues, mask: Tensor | None) -> Tensor:
        """Attend under `mask` [batch, queries, keys], which must leave each query some key."""
        queries = split_heads(self.query(states), self.heads)
        mask = None if mask is None else mask[:, None]
        mixed = functional.scaled_dot_product_attention(queries, memory.keys, memory.values, mask)
        return self._join_heads(mixed)

    def _join_heads(self, mixed: Tensor) -> Tensor:
        result: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return result


class Dropout(nn.Module):
    """Dropout that spends 16 random bits on an element where torch's CPU kernel spends 64."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * 2**16), 2**16 - 1)

    def forward(self, states: Tensor) -> Tensor:
        if not self.training or self.dropped == 0:
            return states
        words = torch.empty(-(-states.numel() // 4), dtype=torch.int64, device=states.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: states.numel()]
        kept = (draws >= self.dropped - 2**15).view(states.shape)
        return states * kept.to(states.dtype).mul_(2**16 / (2**16 - self.dropped))


class Residual(nn.Module):
    """The normalisation, dropout and skip connection around one block."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.width)
        self.dropout = Dropout(shape.dropout)
        self.pre = shape.norm == "pre"

    def enter(self, states: Tensor) -> Tensor:
        return self.norm.forward(states) if self.pre else states

    def leave(self, states: Tensor, update: Tensor) -> Tensor:
        states = states + self.dropout(update)
        return states if self.pre else self.norm.forward(states)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.expand, self.reduce = linear(shape.width, shape.ffn), linear(shape.ffn, shape.width)
        self.residual = Residual(shape)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.expand(self.residual.enter(states)).relu()
        return self.residual.leave(states, self.reduce(hidden))


class SelfAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.attention = Attention(shape)
        self.residual = Residual(shape)

    def forward(
        self, states: Tensor, mask: Tensor | None, past: KeysValues | None = None
    ) -> tuple[Tensor, KeysValues]:
        """Returns the new states, and the keys and values of `past` followed by their own."""
        inputs = self.residual.enter(states)
        seen = self.attention.project(inputs)
        seen = seen if past is None else past.extend(seen)
        return self.residual.leave(states, self.attention(inputs, seen, mask)), seen


class EncoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.self_attention = SelfAttention(shape)
        self.feed_forward = FeedForward(shape)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        result: Tensor = self.feed_forward(self.self_attention(states, mask)[0])
        return result


class DecoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.self_attention = SelfAttention(shape)
        self.cross_attention = Attention(shape)
        self.cross_residual = Residual(shape)
        self.feed_forward = FeedForward(shape)

    def forward(
        self,
        states: Tensor,
        self_mask: Tensor | None,
        past: KeysValues | None,
        attend: Callable[[Attention, Tensor], tuple[Tensor, Tensor | None]],
    ) -> tuple[Tensor, KeysValues, Tensor | None]:
        """Returns the layer's states, its cache, and any cross-attention that `attend` gives."""
        states, seen = self.self_attention(states, self_mask, past)
        update, weights = attend(self.cross_attention, self.cross_residual.enter(states))
        return self.feed_forward(self.cross_residual.leave(states, update)), seen, weights


def compile_blocks(model: nn.Module) -> None:
    """`torch.compile` what no policy has a say in. Blocks of one kind share their kernels."""
    for module in model.modules():
        if isinstance(module, SelfAttention | FeedForward):
            module.compile(dynamic=True)


def uncompiled() -> contextlib.AbstractContextManager[Any]:
    """Where the compiler is not loaded nothing is compiled, and loading it takes seconds."""
    if "torch._dynamo" not in sys.modules:
        return contextlib.nullcontext()
    stance: contextlib.AbstractContextManager[Any] = torch.compiler.set_stance("force_eager")
    return stance
