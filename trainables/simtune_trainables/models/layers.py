"""Transformer layers. Tensors are batch first, and in every mask True means visible."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from simtune_trainables.models.settings import Shape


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
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query, self.key, self.value = (
            linear(shape.width, shape.width, gain=0.5**0.5) for _ in range(3)
        )
        self.output = linear(shape.width, shape.width)

    def split_heads(self, states: Tensor) -> Tensor:
        return states.view(*states.shape[:2], self.heads, -1).transpose(1, 2)

    def project(self, states: Tensor) -> KeysValues:
        return KeysValues(self.split_heads(self.key(states)), self.split_heads(self.value(states)))

    def forward(
        self, states: Tensor, memory: KeysValues, mask: Tensor | None, weights: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Attend under `mask` [batch, queries, keys], which must leave each query some key.

        Returns the result and, if asked for, the weights [batch, heads, queries, keys].
        """
        queries = self.split_heads(self.query(states))
        mask = None if mask is None else mask[:, None]
        attention = None
        if weights:
            scores = queries @ memory.keys.transpose(2, 3) * queries.shape[-1] ** -0.5
            if mask is not None:
                scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
            attention = scores.softmax(dim=-1)
            mixed = attention @ memory.values
        else:
            mixed = functional.scaled_dot_product_attention(
                queries, memory.keys, memory.values, mask
            )
        return self.output(mixed.transpose(1, 2).flatten(2)), attention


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
        result: Tensor = self.norm(states) if self.pre else states
        return result

    def leave(self, states: Tensor, update: Tensor) -> Tensor:
        states = states + self.dropout(update)
        return states if self.pre else self.norm(states)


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
        return self.residual.leave(states, self.attention(inputs, seen, mask)[0]), seen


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
        memory: KeysValues,
        cross_mask: Tensor,
        past: KeysValues | None,
        weights: bool,
    ) -> tuple[Tensor, KeysValues, Tensor | None]:
        """Returns the layer's states, its cache, and its cross-attention if asked for."""
        states, seen = self.self_attention(states, self_mask, past)
        inputs = self.cross_residual.enter(states)
        update, attention = self.cross_attention(inputs, memory, cross_mask, weights)
        return self.feed_forward(self.cross_residual.leave(states, update)), seen, attention
